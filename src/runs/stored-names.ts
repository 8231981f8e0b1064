// The names of what commands store. Folders hold no list of what was written, so these tell whose a file is.

export const JOB_FILE = "job.json";
export const RUN_FILE = "run.json";
export const STATE_FILE = "resume.safetensors";
/** What every run writes, whatever it trains. */
export const RUN_FILES = /^(run\.json|resume\.safetensors|metrics\.jsonl|events\.out\.tfevents\.rewardtree)$/;
export const REPORT_FILE = "report.html";

export const CARD_FILE = "reward_config.json";
export const CORRECTION_FILE = "length_correction.json";
/** The files that make up a model of either kind. A save replaces all of them, so that none is left from another. */
export const MODEL_FILES =
  /^((adapter_|reward_|tokenizer_)?config\.json|(adapter_)?model(-\d+-of-\d+)?\.safetensors(\.index\.json)?|(tokenizer|special_tokens_map|added_tokens)\.json|length_correction\.json|chat_template\.jinja|value_head\.(safetensors|bin))$/;
/** A model's files, and these besides. */
export const modelFilesWith = (...names: string[]): RegExp =>
  new RegExp([MODEL_FILES.source, ...names.map((name) => `^${name.replaceAll(".", "\\.")}$`)].join("|"));

export const POLICY_FILE = "policy_config.json";
export const GENERATION_FILE = "generation_config.json";
export const REPLIES_FILE = "held_out_replies.jsonl";
export const policyFilesWith = (...names: string[]): RegExp => modelFilesWith(POLICY_FILE, GENERATION_FILE, ...names);

export const SAVED_PAIRS_FILE = "responses.jsonl";
export const FIXED_TEST_FILE = "fixed_test.jsonl";
export const TRAINING_PROMPTS_FILE = "training_prompts.json";
/** Every training sample of a finished critic. */
export const SAMPLES_FILE = "samples.jsonl";
/** The samples of an unfinished critic, a file for each step. */
export const SAMPLES_FOLDER = "resume-samples";
export const CRITIC_RECORDS = [SAVED_PAIRS_FILE, TRAINING_PROMPTS_FILE, FIXED_TEST_FILE, SAMPLES_FILE, SAMPLES_FOLDER];
export const STUDENT_FOLDER = "student";

export const PRM_CONFIG = "prm_config.json";
export const PRM_FILES = /^prm(_config\.json|\.safetensors)$/;
export const BACKBONE_PRM_FILES = /^(prm|adapter)_config\.json$|^(prm|adapter_model)\.safetensors$/;

export const SELECTOR_CONFIG = "selector_config.json";
export const SELECTOR_FILES = /^selector(_config\.json|\.safetensors)$/;
/** The folders inside a selector's RL run. */
export const RL_FOLDERS = /^(start|(rce|grpo)(_epoch\d+)?)$/;
