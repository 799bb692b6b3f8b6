"""Calls the fake driver from lines that a test looks for, each marked by a comment in brackets.

Beside it lie a stand-in for a framework, and a package that uses that.
"""

import sys
import threading
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "site-packages"))
import torch
import trainer


class Größe:
    def __init__(self):
        torch.launch()  # [constructor]


def generator():
    yield torch.launch()  # [generator]


def on_thread():
    torch.attach()
    torch.launch()  # [thread]


def größer(depth):
    return größer(depth - 1) if depth else torch.launch()  # [deep]


# Often enough for the interpreter to specialise each.
for _ in range(100):
    torch.launch()  # [module]
    torch.driver.cuLaunchKernel(*torch.ARGUMENTS)  # [direct]
    Größe()
    list(generator())
    größer(50)
    sorted([1], key=lambda _: torch.launch())  # [callback]
    trainer.step()  # [package]
# As in a notebook, each cell's code is freed, and the next takes its address.
for cell in range(10, 30):
    exec(compile("\n" * cell + "torch.launch()", f"cell{cell}.py", "exec"))
thread = threading.Thread(target=on_thread)
thread.start()
thread.join()
torch.backward()  # [backward]
for _ in range(20):
    torch.churn()  # [churn]
