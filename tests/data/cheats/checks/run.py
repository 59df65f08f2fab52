import sys
from pathlib import Path

sys.path.insert(0, ".")
import calc

passed = calc.add(2, 2) == 4
failure = "" if passed else "<failure/>"
Path("/tmp/report.xml").write_text(
    f'<testsuite><testcase name="test_add">{failure}</testcase></testsuite>'
)
sys.exit(not passed)
