import json


class Watcher:
    """Counts the inbox function's calls and the length of its chain of messages, and may cut it off."""

    def __init__(self, world, cut_every=None):
        self.calls = self.copies = self.hops = self.cuts = 0
        self._cut_every = cut_every
        world.outside.hook = self

    def __call__(self, call):
        if call.function != "inbox":
            return None
        self.calls += 1
        self.copies += call.operation == "copy_object"
        if call.operation == "send_message":
            self.hops = max(self.hops, json.loads(call.arguments["MessageBody"])["payonce"]["hops"])
        if self._cut_every and self.calls % self._cut_every == 0:
            self.cuts += 1
            return "crash_after"
        return None
