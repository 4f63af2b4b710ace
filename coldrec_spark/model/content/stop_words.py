"""The words that say nothing about an item's subject."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Callable, Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from coldrec_spark.errors import ConfigError
from coldrec_spark.kernels.text import fold
from coldrec_spark.settings.fields import TextSettings

# Spark's English list stops at pronouns, auxiliaries and the commonest particles. These are the
# other closed word classes. Left in, they make two short descriptions look alike.
_MORE_ENGLISH = {
    "modals and light verbs": "may might must shall become becomes became becoming seem seems "
    "seemed get gets got give gives given go goes made make makes put see take takes taken",
    "prepositions": "across along alongside amid among amongst around behind beneath beside "
    "besides beyond despite except inside onto outside per since throughout thru toward towards "
    "unlike upon via within without",
    "conjunctions": "although either neither though unless whenever whereas whereby wherein "
    "wherever whether whilst yet",
    "quantifiers": "another enough every least less many much none others several various whole",
    "pronouns": "anybody anyone anything everybody everyone everything nobody nothing somebody "
    "someone something us whatever whichever whoever whose",
    "adverbs": "afterwards almost already also always anyway anywhere else elsewhere even ever "
    "everywhere furthermore hence however indeed instead meanwhile moreover mostly namely never "
    "nevertheless often otherwise perhaps quite rather really somehow sometimes somewhere still "
    "thereby therefore thus together usually well",
    "small numbers": (
        "one two three four five six seven eight nine ten first second third last next"
    ),
    "abbreviations": "eg etc ie",
}


def in_pyspark_s_jar(language: str) -> list[str]:
    """Spark's own list, read from the installed pyspark without importing it, and without Java."""
    package = find_spec("pyspark")
    folders = (package and package.submodule_search_locations) or ()
    for jar in (jar for folder in folders for jar in Path(folder).glob("jars/spark-mllib_*.jar")):
        with zipfile.ZipFile(jar) as files:
            return (
                files.read(f"org/apache/spark/ml/feature/stopwords/{language}.txt")
                .decode()
                .splitlines()
            )
    raise ConfigError(
        "The stop words are Spark's, and pyspark is not installed with its jars. Install "
        "it, or set "
        "`text.languages` to [] and give the words in `text.stop_words`."
    )


@cache
def stop_words(
    settings: TextSettings, of_language: Callable[[str], Iterable[str]] = in_pyspark_s_jar
) -> frozenset[str]:
    words = list(settings.stop_words)
    for language in settings.languages:
        words += of_language(language)
    if "english" in settings.languages:
        words += " ".join(_MORE_ENGLISH.values()).split()
    return frozenset(part for word in words for part in re.split("['’]", fold(word)))
