/** The error that kuberefit throws. The only other is a `TypeError`, for an argument of the wrong type. */
export class KuberefitError extends Error {
  override readonly name = "KuberefitError";
  /** A stable name for this kind of failure, such as `cidr-host-bits`. */
  readonly code: string;
  /** The file whose content is wrong. */
  readonly file: string | null;
  /** The number of the line that is wrong, counted from 1. */
  readonly line: number | null;

  constructor(failure: { code: string; message: string; file?: string | null; line?: number | null }, cause?: unknown) {
    super(failure.message, cause === undefined ? {} : { cause });
    this.code = failure.code;
    this.file = failure.file ?? null;
    this.line = failure.line ?? null;
  }
}
