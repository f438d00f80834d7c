import sys

# `python -m` puts the working directory first, where a file such as random.py would hide a library.
if not sys.flags.safe_path:
    sys.path.append(sys.path.pop(0))

from abm.cli import main

main()
