// Money, times and sizes as people read them.

const MONEY = new Intl.NumberFormat("en-US", {
  style: "currency",
  currency: "USD",
  maximumFractionDigits: 6,
});
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat(undefined, {
  weekday: "short",
  month: "short",
  day: "numeric",
  timeZone: "UTC",
});

export const dollars = (amount) => MONEY.format(amount);
export const percent = (fraction) => `${Math.floor(fraction * 100)}%`;
export const time = (moment) => TIME.format(new Date(moment));
export const utcDay = (day) => DAY.format(new Date(day));
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export const utcMonth = (month) =>
  new Date(`${month}-01`).toLocaleDateString([], { year: "numeric", month: "long", timeZone: "UTC" });
export const sentenceCase = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/** What was stated, what is only estimated and what is not known, never added into one figure. */
export function spent(spend, ifUnknown = "Cost unknown") {
  const { stated_usd: stated, estimated_usd: estimated, unknown } = spend;
  const parts = [
    Number(stated) > 0 && dollars(stated),
    Number(estimated) > 0 && `about ${dollars(estimated)}`,
    unknown > 0 && "unknown",
  ];
  if (unknown > 0 && !parts[0] && !parts[1]) return ifUnknown;
  return sentenceCase(parts.filter(Boolean).join(" + ") || dollars(0));
}

/** What a job has cost. Its `spend` also has the estimate of what is still queued, which has cost nothing. */
export function costOf({ spend, status, attempt, estimate_usd: estimate, steps }, ifUnknown) {
  const unsent = (steps ?? [{ status }]).map((it) => [null, "queued"].includes(it.status));
  if (!spend) return null; // A token is shown no costs.
  if (attempt === 1 && !unsent.includes(false)) return "Not sent";
  if (steps?.some((it) => it.status === "queued")) return `${spent(spend, ifUnknown)} with its queued step`;
  if (status !== "queued") return spent(spend, ifUnknown);
  const rest =
    estimate === null ? { unknown: spend.unknown - 1 } : { estimated_usd: spend.estimated_usd - estimate };
  return spent({ ...spend, ...rest }, ifUnknown);
}

/** The owner that `ownerName` calls this. To a server, any other plain name is one of its visitors. */
export function ownerNamed(name, { role, owner }) {
  const [, visitor, server] =
    /^(\S+) \(visitor of (\S+)\)$/.exec(name) ?? /^(Erased users) of (\S+)$/.exec(name) ?? [];
  if (visitor) return `visitor:${server}:${visitor.replace("Erased users", "erased users")}`;
  if (name.endsWith(" (user)")) return `user:${name.slice(0, -" (user)".length)}`;
  const isPlain = name && name !== owner && !/^(visitor|user):/.test(name);
  return role === "server" && isPlain ? `visitor:${owner}:${name}` : name;
}

export function ownerName(owner) {
  const [kind, first, ...rest] = owner.split(":");
  if (kind === "visitor" && rest.join(":") === "erased users") return `Erased users of ${first}`;
  if (kind === "visitor" && rest.length > 0)
    return rest.join(":") === "*" ? `Visitors of ${first}` : `${rest.join(":")} (visitor of ${first})`;
  return kind === "user" && first ? `${[first, ...rest].join(":")} (user)` : owner;
}

export function dateTime(moment) {
  const date = new Date(moment);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString([], {
    year,
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
  });
}

export function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  return `${Math.round(seconds / 3600)} h`;
}

export function size(bytes) {
  const units = ["bytes", "KB", "MB", "GB"];
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}
