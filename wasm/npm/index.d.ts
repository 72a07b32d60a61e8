// The types of the package.

/** What the function writes, and how it ends. */
export interface Reply {
  /** The ResourceList, as YAML. Unless the status is 0 its items are unchanged, or this is empty. */
  stdout: string;
  /** The diagnostics; empty if there is nothing to tell. */
  stderr: string;
  /** 0: the items may be applied. 1: a conflict that no policy resolves. 2: the job could not be done. */
  status: 0 | 1 | 2;
}

/**
 * Answers a ResourceList, given as YAML or JSON. One of its items must be a Snapshot.
 * A trap in the module is a reply with status 2, and the next call gets a new instance.
 */
export function run(resourceList: string): Reply;
