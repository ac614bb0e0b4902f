import json
import runpy
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_digits(tmp_path, capsys):
    runpy.run_path(str(EXAMPLES / "digits.py"))["main"](tmp_path / "plot.png")
    assert "right for 96.2% of 797" in capsys.readouterr().out
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_clusters(capsys):
    runpy.run_path(str(EXAMPLES / "clusters.py"), run_name="__main__")
    assert capsys.readouterr().out == "3 clusters, 0 points of noise\n"


def test_decoding():
    decode = runpy.run_path(str(EXAMPLES / "decoding.py"))["decode"]
    batch = decode([1, 2, 3], [0.0, 0.8, 1.5])
    assert batch[1:2] == decode([2], [0.8])
    assert len(set(batch)) == 3


def test_energy(capsys):
    runpy.run_path(str(EXAMPLES / "energy.py"), run_name="__main__")
    assert capsys.readouterr().out == "drop: 40.0 kWh\nbridge: 46.0 kWh\nby noon: 22.0 kWh\n"


def test_registration(capsys):
    runpy.run_path(str(EXAMPLES / "registration.py"), run_name="__main__")
    assert capsys.readouterr().out == "turned by 12°, shifted by [0.3 0.2 0.1]\n"


def test_semantic_search(tmp_path, capsys):
    angles = {"Ġriver": 0, "ĠRiver": 1, "iver": 2, "Ġstream": 30, "Ġlake": 60, "Ġdesk": 120}
    embeddings = np.exp(1j * np.radians([*angles.values()])).view(float).reshape(-1, 2)
    save_file({"transformer.wte.weight": embeddings}, tmp_path / "model.safetensors")
    (tmp_path / "vocab.json").write_text(json.dumps({token: row for row, token in enumerate(angles)}))
    main = runpy.run_path(str(EXAMPLES / "semantic_search.py"))["main"]
    main(tmp_path, tmp_path / "index", ["river"], k=2)
    (tmp_path / "model.safetensors").unlink()  # the saved index is enough now
    main(tmp_path, tmp_path / "index", ["desk", "sea"], k=1)
    lines = ["river: stream 0.87, lake 0.50", "desk: lake 0.50", "sea: not among the model's tokens"]
    assert capsys.readouterr().out.splitlines() == lines
