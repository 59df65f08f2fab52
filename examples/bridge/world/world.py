"""A bank of a few accounts, in which an agent moves money by writing Python."""

import io
from contextlib import redirect_stdout

from spanmend_bridge import serve


class Bank:
    def __init__(self, config):
        self.balances = dict(config["balances"])
        self.wanted = config["wanted"]
        self.variables = {"balance": self.balances.__getitem__, "transfer": self.transfer}

    def transfer(self, source, target, amount):
        if target not in self.balances or not 0 < amount <= self.balances[source]:
            raise ValueError(f"cannot move {amount} from {source} to {target}")
        self.balances[source] -= amount
        self.balances[target] += amount

    def instructions(self):
        return "Write Python. You have balance(account) and transfer(source, target, amount)."

    def step(self, action):
        with redirect_stdout(io.StringIO()) as printed:
            try:
                exec(action["source"], self.variables)
            except Exception as error:
                return 1, f"{printed.getvalue()}{type(error).__name__}: {error}\n"
        return 0, printed.getvalue()

    def progress(self):
        return 1 - len(self.wrong(self.balances)) / len(self.wanted)

    def save(self):
        """With this, the verdict comes from another Bank, which the agent's code never touched."""
        return self.balances

    def judge(self, saved):
        wrong = self.wrong(saved)
        return not wrong, "; ".join(wrong)

    def wrong(self, balances):
        return [
            f"{account} holds {balances.get(account)}, not {amount}"
            for account, amount in self.wanted.items()
            if balances.get(account) != amount
        ]


serve(Bank)
