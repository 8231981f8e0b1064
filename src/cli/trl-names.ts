// What TRL's names are called here, as in docs/guides/from-trl.md. They are suggested and not accepted, because some
// differ in meaning: TRL's batch is that of one device, and its GRPO counts completions.

export const TRL_COMMANDS = new Map([
  ["dpo", "train policy --method dpo"],
  ["grpo", "train policy --method grpo"],
  ["sft", "train policy --weighting uniform"],
]);

const TRL_FLAGS: Record<string, string[]> = {
  "--model": ["model_name_or_path"],
  "--out": ["output_dir"],
  "--data": ["dataset_name", "train_dataset"],
  "--eval-data": ["eval_dataset"],
  "--epochs": ["num_train_epochs"],
  "--batch-size": ["per_device_train_batch_size", "gradient_accumulation_steps"],
  "--tune": ["use_peft"],
  "--lora-rank": ["lora_r"],
  "--resume": ["resume_from_checkpoint"],
  "--eval-every": ["eval_steps"],
  "--save-every": ["save_steps"],
  "--centre-weight": ["center_rewards_coefficient"],
  "--steps": ["max_steps"],
  "--samples": ["num_generations"],
  "--max-new-tokens": ["max_completion_length"],
  "--reward-model": ["reward_funcs", "reward_model_name_or_path"],
};

export function trlCounterpart(flag: string): string | undefined {
  const name = flag.replace(/^--/, "").replaceAll("-", "_");
  return Object.keys(TRL_FLAGS).find((ours) => TRL_FLAGS[ours]!.includes(name));
}
