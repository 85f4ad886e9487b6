// What was typed into a form, kept until its job starts or its user signs out. Files last until a reload.

import { forget, recall, remember } from "./session.js";

const drafts = new Map();

/** Each user has a draft for the New form, and one for each job that they are changing. */
export function draftFor({ owner }, like) {
  const name = `draft ${JSON.stringify([owner, like ?? null])}`;
  if (!drafts.has(name)) drafts.set(name, new Draft(name));
  return drafts.get(name);
}

export const dropDrafts = () => drafts.clear();

class Draft {
  files = new Map();
  edits = 0;
  // starting.js keeps the progress of the draft's start here, and the open form listens with `onStart`.
  start = null;
  lastStart = null;
  onStart = null;

  constructor(name) {
    this.name = name;
    this.kept = recall(name) ?? { values: {} };
  }

  get isUnsent() {
    return Object.keys(this.kept.values).length > 0 && !this.kept.isSent;
  }

  /** A file is kept by its name alone, so that after a reload the form can ask for it again. */
  set(name, value) {
    if (value instanceof File) this.files.set(name, value);
    else this.files.delete(name);
    this.edits += 1;
    const plain = value instanceof File ? value.name : (value ?? null);
    this.note({ values: { ...this.kept.values, [name]: plain }, isSent: false });
  }

  note(facts) {
    remember(this.name, Object.assign(this.kept, facts));
  }

  clear() {
    this.files.clear();
    this.kept = { values: {}, preset: this.kept.preset };
    forget(this.name);
  }
}
