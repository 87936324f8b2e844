"""Fails if two classes, structs or enum classes under the given folders have one name."""

import re
import sys
from collections import defaultdict
from pathlib import Path

DEFINITION = re.compile(
    r"^\s*(?:class|struct|enum class) (?:alignas\(\w+\) )?"
    r"(?:\w+::)*(\w+)(?: final)?\s*(?:\{|:[^:])",
    re.MULTILINE,
)

places = defaultdict(list)
for folder in sys.argv[1:]:
    for path in sorted(Path(folder).rglob("*")):
        if path.suffix in (".h", ".cpp", ".cu"):
            # One file may define a class once for each branch of an #if.
            for name in set(DEFINITION.findall(path.read_text())):
                places[name].append(str(path.relative_to(folder)))

# Many classes have an enum of this name, which is never written without its class.
places.pop("Kind", None)
assert places["Mesh"], "the search finds no classes"
shared = [f"{name}: {', '.join(paths)}" for name, paths in sorted(places.items()) if len(paths) > 1]
if shared:
    sys.exit("These names belong to several classes:\n" + "\n".join(shared))
