"""A tiny checkpoint of each published family, from its folder to a synthesized core."""


def test_it_passes_the_flow(command, checkpoint, family, tmp_path):
    choices = ["--memory", "chip", "--context", 8, "--lanes", 4, "--target", "generic"]
    result = command("flow", checkpoint(family), "-o", tmp_path / "core", *choices)
    assert (result["passed"], result["numbers"]) == (True, "dynamic")
    assert result["verification"]["tensors_checked"]
    assert result["synthesis"]["luts"]
