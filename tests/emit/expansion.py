"""Runs a pseudocode listing as Python, and lists what it and the schedule say in one form.

This knows the notation from the manual alone, and reads the schedule from its file's form.
"""

import ast
import bisect
import re
from collections import Counter, defaultdict

from tilereduce.planner.emit import emit

DEFAULTS = {"outer": 1, "outer_stride": 0, "rows": 1, "update": False, "scale": None}


class Named:
    """A buffer or a tensor; indexed, it gives an address."""

    def __init__(self, *name):
        self.name = name

    def __getitem__(self, at):
        assert type(at) is int
        return (*self.name, at)


class Listing:
    """What a listing declares, and the calls that each of its functions makes."""

    def __init__(self, text):
        self.made, self.buffers, listing = [], {}, self

        class Worker(Named):
            def __getattr__(self, vertex):
                return lambda *op, **fields: listing.made.append((*self.name, vertex, op, fields))

        class Workers(Named):
            def __getitem__(self, worker):
                return Worker(*self.name, worker)

        class Tile(Named):
            def of(self, buffer):
                return Named(*self.name, *buffer.name)

            def __getattr__(self, name):
                return Workers(*self.name) if name == "worker" else Named(*self.name, name)

        class Tiles:
            def __getitem__(self, tile):
                return Tile(tile)

        def call(name):
            return lambda a, b, count: self.made.append((name, a, b, count))

        names = {name: call(name) for name in ("send", "fetch", "starts_at", "ends_at")}
        names |= {name: Named(name) for name in re.findall(r"\b[xy]\d*(?:_\w+)?\b", text)}
        names |= {"tile": Tiles(), "buffer": lambda *declared: declared}
        names["__builtins__"] = {"range": range, "enumerate": enumerate}
        exec(text, names)
        self.calls = {}
        body = ast.parse(text).body
        for node in body:
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
                name = node.targets[0].id
                self.buffers[name], names[name] = names[name], Named(name)
        for name in (node.name for node in body if isinstance(node, ast.FunctionDef)):
            self.made = self.calls[name] = []
            names[name]()


def _vertex(tile, worker, name, fields):
    given = {key: value for key, value in fields.items() if value != DEFAULTS.get(key, "")}
    return tile, worker, name, tuple(sorted(given.items()))


def listed_vertices(calls):
    found, regions = Counter(), defaultdict(lambda: defaultdict(list))
    for tile, worker, name, op, fields in calls:
        fields = {key: value for key, value in fields.items() if key != "turn"} | dict(
            zip(["op"], op, strict=False)
        )
        if "count" in fields:
            number, region = (
                fields.pop("vertex", 0),
                (fields.pop("region", 0), fields.pop("dst"), fields.pop("outputs")),
            )
            piece = (*fields.pop("src"), fields.pop("count"))
            regions[tile, worker, name, (number, fields["op"]), tuple(fields.items())][region].append(piece)
        else:
            found[_vertex(tile, worker, name, fields)] += 1
    for (tile, worker, name, _, fields), its in regions.items():
        parts = tuple(
            (dst, outputs, tuple(sorted(pieces))) for (_, dst, outputs), pieces in sorted(its.items())
        )
        found[_vertex(tile, worker, name, dict(fields) | {"regions": parts})] += 1
    return found


def scheduled_vertices(vertices, rename):
    found = Counter()
    for given in vertices:
        fields = {
            key: value for key, value in given.items() if key not in ("tile", "worker", "vertex", "like")
        }
        fields |= {
            key: (rename(given[key][0]), given[key][1])
            for key in ("src", "other", "dst", "index")
            if key in given
        }
        if "regions" in given:
            fields["regions"] = tuple(
                (
                    (rename(r["dst"][0]), r["dst"][1]),
                    r["outputs"],
                    tuple(sorted((rename(b), *p) for b, *p in r["partials"])),
                )
                for r in given["regions"]
            )
        found[_vertex(given["tile"], given["worker"], given["vertex"], fields)] += 1
    return found


def listed_transfers(calls, starts):
    """A fetch is a send from each range of the input that it meets."""
    found, held = Counter(), sorted(call[1:] for call in starts)
    for name, source, (tile, buffer, at), count in calls:
        if name == "send":
            found[*source, tile, buffer, at, count] += 1
            continue
        (x, lo), end = source, source[1] + count
        while lo < end:
            (_, first), (sender, its, its_at), size = held[
                bisect.bisect(held, (x, lo), key=lambda row: row[0]) - 1
            ]
            step = min(end, first + size) - lo
            assert step > 0
            found[sender, its, its_at + lo - first, tile, buffer, at, step] += 1
            lo, at = lo + step, at + step
    return found


def _by_name(mappings):
    """Each mapping, under what the listing adds to the x or y of its tensor."""
    if isinstance(mappings, dict):
        return {f"_{name}": mapping for name, mapping in mappings.items()}
    return {"": mappings}


def _aliases(text, is_joint):
    """The listing's name for each buffer whose comment gives another, by its member's prefix and that."""
    found, remark = {}, ""
    for line in text.splitlines():
        code, _, comment = line.partition("# ")
        remark += f" {comment}"
        given = re.search(r"""('[^']*'|"[^"]*") in the schedule$""", remark.strip())
        if " = buffer(" in code and given:
            name = code.split()[0]
            found[re.match(r"r\d+_", name)[0] if is_joint else "", ast.literal_eval(given[1])] = name
        remark = "" if code else remark
    return found


def _on_tile(tile, wanted):
    """The starts, ends, transfers and vertices in which a tile takes part."""

    def takes_part(entry):
        if isinstance(entry[0], str):
            return entry[2][0] == tile
        return tile in (entry[0], entry[3]) if len(entry) == 7 else entry[0] == tile

    kept = {
        key: Counter({one: n for one, n in all_.items() if takes_part(one)}) for key, all_ in wanted.items()
    }
    return defaultdict(Counter, kept)


def require_exact(text, schedule, tile=None):
    """The listing makes every transfer and vertex of the schedule, or of one tile, once, and no other."""
    document, listing, only = schedule.to_dict(), Listing(text), tile
    aliases = _aliases(text, "schedules" in document)
    if only is not None:  # it also sends to buffers that it has not got itself
        aliases = _aliases(emit(schedule), "schedules" in document)
    members, wanted = document.get("schedules", [document]), defaultdict(Counter)
    for index, member in enumerate(members):
        mark = str(index) * (len(members) > 1)

        def rename(name, prefix=f"r{mark}_" * bool(mark), aliases=aliases):
            return aliases.get((prefix, name)) or prefix + {"in": "input"}.get(name, name)

        for given, tiles in _by_name(member["input"]).items():
            tensor, buffer = f"x{mark}{given}", rename("in" + given.replace("_", ".", 1))
            for tile, ranges in enumerate(tiles):
                at = 0
                for lo, hi in (pair for pair in ranges if pair[0] < pair[1]):
                    wanted["starts"]["starts_at", (tensor, lo), (tile, buffer, at), hi - lo] += 1
                    at += hi - lo
        for result, entries in _by_name(member["output"]).items():
            for tile, name, at, lo, hi in entries:
                wanted["ends"]["ends_at", (f"y{mark}{result}", lo), (tile, rename(name), at), hi - lo] += 1
        for n, step in enumerate(member["steps"]):
            wanted[n] += scheduled_vertices(step.get("vertices", ()), rename)
            wanted[n].update(
                (a, rename(b), c, d, rename(e), f, g) for a, b, c, d, e, f, g in step.get("transfers", ())
            )
        for name, dtype in member["buffers"].items():
            assert listing.buffers.get(rename(name), [dtype])[0] == dtype

    steps = members[0]["steps"]
    wanted = wanted if only is None else _on_tile(only, wanted)
    assert list(listing.calls) == ["starts", *(f"step_{n}" for n in range(len(steps))), "ends"]
    assert Counter(listing.calls["starts"]) == wanted["starts"]
    assert Counter(listing.calls["ends"]) == wanted["ends"]
    for n, step in enumerate(steps):
        calls = listing.calls[f"step_{n}"]
        got = (
            listed_transfers(calls, listing.calls["starts"])
            if "transfers" in step
            else listed_vertices(calls)
        )
        assert not got - wanted[n], n
        assert not wanted[n] - got, n
        for transfer in got if "transfers" in step and only is None else ():
            assert transfer[2] + transfer[6] <= listing.buffers[transfer[1]][1]
            assert transfer[5] + transfer[6] <= listing.buffers[transfer[4]][1]
    return listing
