"""All data files in a table's folder, also those that no version of it lists any more."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import unquote

from coldrec_spark.engine.files import File, Files
from coldrec_spark.errors import InputError
from coldrec_spark.output.store import Store

_PARQUET_ENDING = b"PAR1"


@dataclass(frozen=True)
class TableFiles:
    whole: list[File]
    cut_short: list[File]
    """As a killed writer leaves them. They cannot be searched, and none of them is live."""

    @staticmethod
    def of(store: Store, name: str) -> TableFiles:
        """List a table's files. The retention bounds their number."""
        files, found = Files(store.spark), TableFiles([], [])
        entries = [
            entry for entry in files.children(store.folder(name)) if entry.name != "_delta_log"
        ]
        every: list[File] = []
        while entries:
            every += [e for e in entries if not e.is_folder and e.name.endswith(".parquet")]
            entries = files.contents([entry for entry in entries if entry.is_folder])
        for file, ending in zip(every, files.tails(every, len(_PARQUET_ENDING)), strict=True):
            (found.whole if ending == _PARQUET_ENDING else found.cut_short).append(file)
        if found.cut_short and (table := store.find(name)):
            live = {unquote(path.rpartition("/")[2]) for path in table.frame.inputFiles()}
            for file in found.cut_short:
                if file.name in live:
                    raise InputError(
                        f"Nothing was erased: {file.path} is cut short, and the live table needs "
                        "it. Run the job again, or restore the file, and then erase."
                    )
        return found
