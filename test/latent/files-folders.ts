import { writeQuestion } from "../../src/latent/files/write.js";
import { dataFolder } from "../support/data-files.js";

/** A folder with a file for each of `questions`. */
export async function collectionOf(questions) {
  const folder = dataFolder();
  for (const [index, question] of questions.entries()) await writeQuestion(folder, index, question);
  return folder;
}
