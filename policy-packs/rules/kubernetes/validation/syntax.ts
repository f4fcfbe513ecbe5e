/** The forms of names, labels, ranges and patterns that Kubernetes and Cilium take. */
import { AddressSet } from "../../../../core/addresses.js";
import { type Check, isText, lengthOf, listOf, mapOf, mapping, oneOf } from "./checks.js";

const DNS_LABEL = /^[a-z\d]([a-z\d-]*[a-z\d])?$/;
const LABEL_VALUE = /^([a-z\d]([\w.-]*[a-z\d])?)?$/i;

export const isDnsLabel = (text: string): boolean => text.length <= 63 && DNS_LABEL.test(text);
export const isDnsName = (text: string): boolean =>
  text.length <= 253 && text.split(".").every((label) => DNS_LABEL.test(label));
const isLabelValue = (text: string): boolean => text.length <= 63 && LABEL_VALUE.test(text);

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf("/");
  const name = key.slice(slash + 1);
  return name !== "" && isLabelValue(name) && (slash === -1 || isDnsName(key.slice(0, slash)));
}

export const dnsLabel = isText("a DNS label in lower case", isDnsLabel);
export const dnsName = isText("a DNS name in lower case", isDnsName);
export const labelKey = isText("a valid key for a label", isLabelKey);
export const labelValue = isText("a valid value for a label", isLabelValue);

export function selector(key: Check): Check {
  const expression = mapping(
    { key, operator: oneOf("In", "NotIn", "Exists", "DoesNotExist"), values: listOf(labelValue) },
    {
      required: ["key", "operator"],
      together({ operator, values }) {
        const takesValues = operator === "In" || operator === "NotIn";
        return takesValues === lengthOf(values) > 0 ? undefined : "has values that do not suit its operator";
      },
    },
  );
  return mapping({ matchLabels: mapOf(key, labelValue), matchExpressions: listOf(expression) });
}

/** As IANA names a service: up to 15 characters, with a letter, and with hyphens only between other characters. */
export function isPortName(text: string): boolean {
  return text.length <= 15 && /^[a-z\d]+(-[a-z\d]+)*$/.test(text) && /[a-z]/.test(text);
}

/** Go reads an IPv4 address within an IPv6 one as either, depending on the function. */
export const cidr = isText(
  "a range in CIDR form",
  (text) => text.includes("/") && !/:.*\.|^[0:]*:ffff:/i.test(text) && AddressSet.parse([text]) !== undefined,
);

const ESCAPE = String.raw`\\[dDwWsS!-/:-@[-^\x60{-~]`;
const CHARACTER_CLASS = String.raw`\[\^?(?:${ESCAPE}|[ -Z^-~])+\]`;
const COUNT = String.raw`(?<!\))\{[1-9]?\d(?:,(?:[1-9]?\d)?)?\}`;
const OPERATOR_OR_LITERAL = "[ -Z^-z|~]";
const TOKEN = new RegExp([ESCAPE, CHARACTER_CLASS, COUNT, OPERATOR_OR_LITERAL].join("|"), "g");
const LOOKAROUND_OR_FLAG = /\(\?(?!:)/;
const RANGE_TO_A_CLASS = /-\\[dDwWsS]/;

/** Whether an expression is within what JavaScript and Go's RE2 read alike, and compiles. */
function isPortableExpression(written: string): boolean {
  const expression = written.replace(/^\(\?i\)/, "");
  if (expression.length > 1000 || expression.replace(TOKEN, "") !== "") return false;
  if (LOOKAROUND_OR_FLAG.test(expression) || RANGE_TO_A_CLASS.test(expression) || expression.includes("[^]"))
    return false;
  try {
    new RegExp(expression);
    return true;
  } catch {
    return false;
  }
}

export const regularExpression = isText("a regular expression that Go is sure to compile", isPortableExpression);
