# The argument of `python -c`. It takes the other modules from the first line of stdin.
import json
import os
import sys
import types

job, *sys.argv = sys.argv[1:]
sys.path[0] = os.path.dirname(sys.argv[0])
with open(0, "rb", buffering=0, closefd=False) as stdin:
    modules = json.loads(stdin.readline())
for name, text in modules:
    module = sys.modules[name] = types.ModuleType(name)
    module.__package__ = name.partition(".")[0]
    exec(compile(text, name, "exec"), vars(module))
sys.modules[job].main()
