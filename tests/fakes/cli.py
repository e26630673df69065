"""`microbench` with a fake GPU, for tests that signal a real process."""

from microbench.cli import main
from microbench.runner.cluster import node
from tests.fakes.node import Task, use_fakes

if __name__ == "__main__":
    use_fakes()
    node.Task = Task
    main(prog_name="microbench")
