import unittest

from add import add


class T(unittest.TestCase):
    def test(self):
        assert add(2, 2) == 4
