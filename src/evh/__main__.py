from evh.cli import run

run()
