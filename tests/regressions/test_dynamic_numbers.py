"""Trained models in dynamic numbers against float. With `-s`, this prints the manual's figures."""

import random

import utgen
from utgen_golden.formats.model_folder import find_model


def accuracies(model, pairs):
    ways = {"float": {"on": "float"}, "static": {"numbers": "static"}, "dynamic": {"numbers": "dynamic"}}
    found = {way: utgen.evaluate(model, pairs, **choices).sequence_accuracy for way, choices in ways.items()}
    print(f"\n{found}")
    return found


def test_g2p_without_samples():
    found = accuracies(utgen.load("g2p").with_calibration([]), find_model("g2p") / "test.tsv")
    assert abs(found["dynamic"] - found["float"]) <= 0.002


def test_a_stock_transformer_of_width_512(sorter, tmp_path):
    model, pairs = sorter(width=512, updates=600, scale=512**0.5), tmp_path / "pairs.tsv"
    sources = [f"{number:05}" for number in random.Random(0).sample(range(100_000), 2000)]
    pairs.write_text("".join(f"{digits}\t{''.join(sorted(digits))}\n" for digits in sources))
    found = accuracies(model, pairs)
    assert abs(found["dynamic"] - found["float"]) <= 0.01
    assert utgen.evaluate(model, pairs).sequence_accuracy == found["dynamic"]
