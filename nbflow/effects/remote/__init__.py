"""`step.map(executor=...)`: calls that run in other processes and are journaled in this one.

A call that reaches a worker asks the driver for leave to begin, and only then is its start
journaled. So a call that is still queued is never in doubt, and one that the engine executes a
second time finds that its leave has been used.
"""
