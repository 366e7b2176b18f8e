"""Plans for people: text, HTML pages, notebook output and traces. All are made from a `PlanSummary`."""
