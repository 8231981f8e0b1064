"""The scalars that TensorBoard finds in a folder, as [step, wall time, value]. Usage: tensorboard_scalars.py FOLDER"""

import json
import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

events = EventAccumulator(sys.argv[1]).Reload()
scalars = {tag: [[e.step, e.wall_time, e.value] for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
print(json.dumps({"version": events.file_version, "scalars": scalars}))
