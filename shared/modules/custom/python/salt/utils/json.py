"""JSON."""

import json
from functools import partial

load, loads = json.load, json.loads
dump, dumps = partial(json.dump, ensure_ascii=False), partial(json.dumps, ensure_ascii=False)
