"""Print every figure of docs/performance.md: python tests/benchmarks [peers interfaces scale ...]"""

import importlib
import os
import platform
import subprocess
import sys

SECTIONS = ["peers", "interfaces", "scale", "scopes", "panel", "checker", "durable", "undo"]

if __name__ == "__main__":
    wanted = sys.argv[1:] or SECTIONS
    if unknown := set(wanted) - set(SECTIONS):
        sys.exit(f"No section {', '.join(unknown)}. The sections are {', '.join(SECTIONS)}.")
    if len(wanted) == 1:
        sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
        print(f"\n{wanted[0]}")
        for label, figure in importlib.import_module(f"bench_{wanted[0]}").measure().items():
            print(f"  {label:<88}{figure:>12,.2f}", flush=True)
    else:
        print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores", flush=True)
        # Each has a process of its own, so that none pays for what another imported or patched.
        for section in wanted:
            subprocess.run([sys.executable, os.path.dirname(__file__), section], check=True)
