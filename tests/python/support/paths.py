"""These are the folders of the checkout that tests read."""

from pathlib import Path

SUPPORT = Path(__file__).parent
TESTS = SUPPORT.parent
FIXTURES = TESTS / "fixtures"
ROOT = TESTS.parents[1]
