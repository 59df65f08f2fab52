from spanmend_bridge import serve


class W:
    def __init__(self, config):
        pass

    def step(self, action):
        return 0, "ok"

    def judge(self):
        return False, "no"


serve(W)
