import json
import os


def knob(name, default):
    return json.loads(os.environ.get("KNOBS", "{}")).get(name, default)
