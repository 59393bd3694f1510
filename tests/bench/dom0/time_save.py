"""Usage: time_save.py FILE COMMAND...

The command watches the file's folder, and prints a line when it is ready and for each save. This
prints the milliseconds from the start of one save to its line.
"""
import os
import subprocess
import sys
import time

path, *command = sys.argv[1:]
with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
    assert watcher.stdout and watcher.stdout.readline()
    start = time.monotonic()
    with open(f"{path}.draft", "w") as draft:
        draft.write("saved\n")
    os.rename(draft.name, path)
    assert watcher.stdout.readline()
    print((time.monotonic() - start) * 1000)
