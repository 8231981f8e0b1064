"""Usage: torch_exchange.py describe FILE | last FILE | many FILE COUNT"""

import json
import sys
import zipfile

import torch

command, file, *rest = sys.argv[1:]
if command == "many":
    torch.save({"before": 1, "items": [{"n": torch.tensor([i])} for i in range(int(rest[0]))], "after": 2}, file)
    print("null")
else:
    with zipfile.ZipFile(file) as archive:
        assert archive.testzip() is None
    data = torch.load(file, weights_only=True, mmap=True)
    if command == "describe":
        print(json.dumps({key: repr(value) for key, value in data.items()}))
    else:
        print(json.dumps({"count": len(data["items"]), "last": data["items"][-1].tolist()}))
