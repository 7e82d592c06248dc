import subprocess
import sys

TOOL = """
import os
from mmxconn.collector import quick_imports

class Library:
    def __del__(self, write=os.write):
        write(1, b"freed")

with quick_imports():
    library = Library()
    library.cycle = library
"""


def test_what_a_tool_imports_is_freed_at_its_end():
    assert subprocess.check_output([sys.executable, "-c", TOOL]) == b"freed"
