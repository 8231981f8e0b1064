const row = '{"a":1}\n';
const files = (...paths) => Object.fromEntries(paths.map((path) => [path, row]));

const README = `---
license: mit
configs:
- config_name: en
  default: true
  data_files:
  - split: train
    path: [en/a-*, "en/extra/**/*.jsonl"]
  - split: test_prefs
    path: en/b-[0-9].jsonl
- config_name: fr
  data_files: fr/*.jsonl
- config_name: de
  data_dir: de
---
# A title
`;

/** Repositories, each with the files of `config:split` as the `datasets` library finds them. */
export const LAYOUTS = {
  declared: {
    content: {
      "README.md": README,
      ...files("en/a-1.jsonl", "en/a-2.jsonl", "en/extra/x.jsonl", "en/extra/y/z.jsonl", "en/b-1.jsonl"),
      ...files("en/b-x.jsonl", "fr/all #1.jsonl", "de/train.jsonl", "de/test.jsonl"),
    },
    splits: {
      "en:train": ["en/a-1.jsonl", "en/a-2.jsonl", "en/extra/x.jsonl", "en/extra/y/z.jsonl"],
      "en:test_prefs": ["en/b-1.jsonl"],
      "fr:train": ["fr/all #1.jsonl"],
      "de:train": ["de/train.jsonl"],
      "de:test": ["de/test.jsonl"],
    },
  },
  sharded: {
    content: files("data/raw-00000-of-00002.jsonl", "data/raw-00001-of-00002.jsonl", "data/test-00000-of-00001.jsonl"),
    splits: {
      "default:raw": ["data/raw-00000-of-00002.jsonl", "data/raw-00001-of-00002.jsonl"],
      "default:test": ["data/test-00000-of-00001.jsonl"],
    },
  },
  folders: {
    content: files("train/test.jsonl", "data/dev_1/a.jsonl"),
    splits: { "default:train": ["train/test.jsonl"], "default:validation": ["data/dev_1/a.jsonl"] },
  },
  names: {
    content: files("harmless/train.jsonl", "helpful/my_train2.jsonl", "helpful/test.jsonl", "helpful/latest.jsonl"),
    splits: {
      "default:train": ["harmless/train.jsonl", "helpful/my_train2.jsonl"],
      "default:test": ["helpful/test.jsonl"],
    },
  },
  unnamed: {
    content: { ...files("a.jsonl", "b.jsonl", ".hidden/c.jsonl"), "dataset_infos.json": "{}" },
    splits: { "default:train": ["a.jsonl", "b.jsonl"] },
  },
};
