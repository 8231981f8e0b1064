"""The files of each config and split, as `datasets` finds them in each folder. Usage: dataset_splits.py FOLDER..."""

import json
import os
import sys

from datasets import get_dataset_config_names, load_dataset_builder


def splits(folder):
    return {
        f"{config}:{split}": [os.path.relpath(path, folder) for path in paths]
        for config in get_dataset_config_names(folder)
        for split, paths in load_dataset_builder(folder, config).config.data_files.items()
    }


print(json.dumps([splits(folder) for folder in sys.argv[1:]]))
