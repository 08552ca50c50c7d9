// Numbers and times for people. A plugin's figures come from its file, so any of them may be absent.

const number = (options) => {
  const format = new Intl.NumberFormat("en", options);
  return (value) => (Number.isFinite(value) ? format.format(value).replace("-", "−") : "–");
};
const tenths = { minimumFractionDigits: 1, maximumFractionDigits: 1 };

export const count = number({});
export const percent = number({ style: "percent", ...tenths });
export const signed = number({ signDisplay: "exceptZero", ...tenths });
export const figure = number({ maximumSignificantDigits: 3 });

export const plural = (amount, one, many = `${one}s`) => `${count(amount)} ${amount === 1 ? one : many}`;

export function size(bytes) {
  if (bytes < 2 ** 10) return plural(bytes, "byte");
  return bytes < 2 ** 20 ? `${figure(bytes / 2 ** 10)} KB` : `${figure(bytes / 2 ** 20)} MB`;
}

export const duration = (seconds) =>
  seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`;

export const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
