"""Scores any planner against `best` on a suite of problems.

suite.py     the problems: those of the package, or a user's list
problems.py  one problem as a planner sees it, and the test of whether a schedule solves it
wanted.py    where its results must end
matching.py  the comparisons of that test
planners.py  where schedules come from: a strategy, a function or a folder
trials.py    one planner on one problem, and `bench`, which runs them all
scores.py    what the trials add up to
result.py    what `bench` returns, as data
views.py     the same as text and as a page, with the picture of profiles.py
"""
