"""Uses the Hugging Face cache through huggingface_hub. Usage: hub_cache.py snapshot NAME | files NAME FILE... | scan"""

import json
import sys

from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download

action, *args = sys.argv[1:]
if action == "snapshot":
    result = snapshot_download(args[0])
elif action == "files":
    result = [hf_hub_download(args[0], name) for name in args[1:]]
else:
    scan = scan_cache_dir()
    result = {
        "warnings": [str(warning) for warning in scan.warnings],
        "repos": sorted([repo.repo_type, repo.repo_id, sorted(repo.refs), repo.nb_files] for repo in scan.repos),
    }
print(json.dumps(result))
