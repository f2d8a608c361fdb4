import subprocess
import sys

# DuckDB takes a process for a notebook by these signs, once, when it is imported.
IN_A_NOTEBOOK_WITHOUT_WIDGETS = """
import sys
from types import SimpleNamespace

sys.modules["IPython"] = SimpleNamespace(get_ipython=lambda: SimpleNamespace(config={"IPKernelApp": {}}))
sys.modules["ipywidgets"] = None
import offeval

print(len(offeval.load(sys.argv[1])))
"""


def test_a_table_loads_in_a_notebook_that_has_no_widgets(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("obs,action,reward,terminated\n0,0,1,0\n1,1,2,1\n")
    assert subprocess.check_output([sys.executable, "-c", IN_A_NOTEBOOK_WITHOUT_WIDGETS, path], text=True) == "2\n"
