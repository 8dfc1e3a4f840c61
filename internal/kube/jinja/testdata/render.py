"""Renders templates with real Jinja2. Reads a request and writes an answer, both as JSON."""

import collections.abc
import copy
import functools
import json
import sys
import warnings

import jinja2


def plain(f):
    """Makes a filter give a list for a generator, and a string for markup."""

    @functools.wraps(f)
    def wrapped(*args, **kwargs):
        result = f(*args, **kwargs)
        if isinstance(result, collections.abc.Iterator):
            return list(result)
        return str(result) if isinstance(result, str) else result

    return wrapped


def adapt(env):
    """Applies those differences of docs/jinja2.md that most templates would run into."""
    # Asking for the context stops constant folding, which hides some errors.
    env.finalize = jinja2.pass_context(lambda _, v: "" if v is None else v)
    default, defined = env.filters["default"], env.tests["defined"]
    env.filters["default"] = env.filters["d"] = lambda v, *a, **k: default(env.undefined() if v is None else v, *a, **k)
    env.tests["defined"] = lambda v: v is not None and defined(v)
    env.tests["undefined"] = lambda v: v is None or not defined(v)
    env.policies["json.dumps_function"] = lambda v, **k: json.dumps(
        v, ensure_ascii=False, separators=(",", ": " if "indent" in k else ":"), **k
    )
    env.filters = {name: plain(f) for name, f in env.filters.items()}


def render(source):
    try:
        return {"text": env.from_string(source).render(copy.deepcopy(request["vars"]))}
    except Exception as e:
        return {"error": f"{type(e).__name__}: {e}"}


warnings.simplefilter("ignore")
request = json.load(sys.stdin.buffer)
env = jinja2.Environment(
    loader=jinja2.DictLoader(request["files"]),
    extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
    optimized=False,
)
if request["adapted"]:
    adapt(env)
names = [*env.filters, *env.tests, *env.globals, *dir(str), *dir(list), *dir(dict)]
json.dump({"results": [render(t) for t in request["templates"]], "names": [n for n in names if n[0].isalpha()]}, sys.stdout)
