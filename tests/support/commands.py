import json
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def expect(self, code):
        assert code is None or self.code == code, f"exit {self.code}\n{self.out}\n{self.err}"
        assert "Traceback" not in self.err, self.err
        return self


def snapshot(folder):
    """Every path under a folder with its bytes, to show that nothing changed."""
    return {path: path.read_bytes() if path.is_file() else None for path in Path(folder).rglob("*")}


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
