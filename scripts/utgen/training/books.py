"""The public-domain novels that `prose` is trained on, from NLTK's selection of Project Gutenberg."""

import re

from utgen_golden.support.errors import InputError

BOOKS = {
    "austen-emma.txt": "Jane Austen, Emma (1816)",
    "austen-persuasion.txt": "Jane Austen, Persuasion (1818)",
    "austen-sense.txt": "Jane Austen, Sense and Sensibility (1811)",
    "carroll-alice.txt": "Lewis Carroll, Alice's Adventures in Wonderland (1865)",
    "chesterton-ball.txt": "G. K. Chesterton, The Ball and the Cross (1909)",
    "chesterton-brown.txt": "G. K. Chesterton, The Wisdom of Father Brown (1914)",
    "chesterton-thursday.txt": "G. K. Chesterton, The Man Who Was Thursday (1908)",
    "edgeworth-parents.txt": "Maria Edgeworth, The Parent's Assistant (1796)",
    "melville-moby_dick.txt": "Herman Melville, Moby Dick (1851)",
}
CREDIT = (
    "The weights and the tokenizer were trained on these books, and test.txt holds passages of them that\n"
    "were left out of training. All are in the public domain. Project Gutenberg's volunteers transcribed\n"
    "them, and the copies are those of the `gutenberg` corpus of the Natural Language Toolkit (NLTK).\n\n"
) + "".join(f"{title}\n" for title in BOOKS.values())
TEST_SHARE = 0.01


def read_books() -> tuple[list[str], str]:
    """Each book with a paragraph on each line, but for a passage from its middle; and those passages."""
    try:
        from nltk.corpus import gutenberg

        texts = [gutenberg.raw(name) for name in BOOKS]
    except ImportError:
        raise InputError('prose reads its books with nltk; run: pip install "utgen[train]"') from None
    except LookupError:
        raise InputError("prose trains on NLTK's books; run: python -m nltk.downloader gutenberg") from None
    books = []
    test = []
    for text in texts:
        paragraphs = _paragraphs(text)
        first = len(paragraphs) // 2
        last = first + round(TEST_SHARE * len(paragraphs))
        books.append("\n".join(paragraphs[:first] + paragraphs[last:]))
        test += paragraphs[first:last]
    return books, "".join(f"{paragraph}\n" for paragraph in test)


def _paragraphs(text: str) -> list[str]:
    """Without the title line, the closing notice, the line breaks and the underscores that mark italics."""
    body = re.split(r"End of (?:the )?Project Gutenberg", text.partition("\n")[2], flags=re.IGNORECASE)[0]
    paragraphs = (" ".join(lines.split()) for lines in re.split(r"\n\s*\n", body.replace("_", "")))
    return [paragraph for paragraph in paragraphs if paragraph]
