"""Route 53 Resolver's DNS Firewall and query logs, as records. vpc_dns.py acts on them."""

import re
import time
from collections.abc import Callable
from functools import partial
from secrets import token_hex

from protocol import ACCOUNT, REGION, AwsError, Json, Operations, page

LIST, GROUP, ASSOCIATION = "FirewallDomainList", "FirewallRuleGroup", "FirewallRuleGroupAssociation"
LOG, LOG_ASSOCIATION = "ResolverQueryLogConfig", "ResolverQueryLogConfigAssociation"
READY = {LIST: "COMPLETE", GROUP: "COMPLETE", ASSOCIATION: "COMPLETE", LOG: "CREATED", LOG_ASSOCIATION: "ACTIVE"}
DELETING_SECONDS = 1


class Resolver:
    def __init__(self) -> None:
        self.records: dict[str, dict[str, Json]] = {kind: {} for kind in READY}
        self.domains: dict[str, list[str]] = {}
        self.rules: list[Json] = []
        self.configs: dict[str, Json] = {}
        self.tags: dict[str, list[Json]] = {}
        self.gone_at: dict[str, float] = {}

    def operations(self) -> Operations:
        return {name: partial(self.call, operation) for name, operation in self.plain_operations().items()}

    def call(self, operation: Callable[[Json], Json], request: Json) -> Json:
        for key in [key for key, moment in self.gone_at.items() if moment < time.monotonic()]:
            del self.gone_at[key]
            for records in self.records.values():
                records.pop(key, None)
        return operation(request)

    def plain_operations(self) -> Operations:
        return {
            **{f"Create{kind}": partial(self.create, kind) for kind in (LIST, GROUP, LOG)},
            **{f"Delete{kind}": partial(self.delete, kind) for kind in (LIST, GROUP, LOG)},
            **{f"Get{kind}": partial(self.get, kind) for kind in READY},
            **{f"List{kind}s": partial(self.list_all, kind) for kind in READY},
            "AssociateFirewallRuleGroup": partial(self.create, ASSOCIATION),
            "DisassociateFirewallRuleGroup": partial(self.disassociate, ASSOCIATION),
            "AssociateResolverQueryLogConfig": partial(self.create, LOG_ASSOCIATION),
            "DisassociateResolverQueryLogConfig": self.stop_logging,
            "UpdateFirewallDomains": self.update_domains,
            "ListFirewallDomains": lambda request: page("Domains", self.domains_of(request), request),
            "CreateFirewallRule": self.create_rule,
            "DeleteFirewallRule": self.delete_rule,
            "ListFirewallRules": self.list_rules,
            "GetFirewallConfig": self.configure,
            "UpdateFirewallConfig": self.configure,
            "ListFirewallConfigs": lambda request: page("FirewallConfigs", list(self.configs.values()), request),
            "ListTagsForResource": lambda request: {"Tags": self.tags.get(request["ResourceArn"], [])},
        }

    def create(self, kind: str, request: Json) -> Json:
        key = f"rslvr-{token_hex(8)}"
        arn = f"arn:aws:route53resolver:{REGION}:{ACCOUNT}:{kind.lower()}/{key}"
        self.tags[arn] = request.pop("Tags", [])
        self.records[kind][key] = {**request, "Id": key, "Arn": arn, "OwnerId": ACCOUNT, "Status": READY[kind]}
        return {kind: self.records[kind][key]}

    def get(self, kind: str, request: Json) -> Json:
        if request[f"{kind}Id"] not in self.records[kind]:
            raise AwsError("ResourceNotFoundException")
        return {kind: self.records[kind][request[f"{kind}Id"]]}

    def list_all(self, kind: str, request: Json) -> Json:
        wanted = {key: value for key, value in request.items() if key.endswith("Id")}
        found = [record for record in self.records[kind].values() if wanted.items() <= record.items()]
        return page(f"{kind}s", found, request)

    def delete(self, kind: str, request: Json) -> Json:
        reply, key = self.get(kind, request), request[f"{kind}Id"]
        users = [*self.rules, *self.records[ASSOCIATION].values(), *self.records[LOG_ASSOCIATION].values()]
        if any(user.get(f"{kind}Id") == key for user in users):
            raise AwsError("ConflictException", f"{key} is in use")
        del self.records[kind][key]
        return reply

    def disassociate(self, kind: str, request: Json) -> Json:
        """An association stays listed for a while, and cannot be removed twice."""
        reply = self.get(kind, request)
        if reply[kind]["Status"] == "DELETING":
            raise AwsError("ValidationException", "the association is being deleted")
        reply[kind]["Status"] = "DELETING"
        self.gone_at[reply[kind]["Id"]] = time.monotonic() + DELETING_SECONDS
        return reply

    def stop_logging(self, request: Json) -> Json:
        for key, record in self.records[LOG_ASSOCIATION].items():
            if request.items() <= record.items():
                return self.disassociate(LOG_ASSOCIATION, {f"{LOG_ASSOCIATION}Id": key})
        raise AwsError("ResourceNotFoundException")

    def domains_of(self, request: Json) -> list[str]:
        return self.domains.setdefault(self.get(LIST, request)[LIST]["Id"], [])

    def update_domains(self, request: Json) -> Json:
        domains, given = self.domains_of(request), [f"{name.rstrip('.')}." for name in request["Domains"]]
        if not all(re.fullmatch(r"(\*\.)?([A-Za-z0-9-]+\.)*", name) for name in given):
            raise AwsError("ValidationException", "a name has more than letters, digits, hyphens and a first `*.`")
        kept = [] if request["Operation"] == "REPLACE" else [name for name in domains if name not in given]
        domains[:] = kept if request["Operation"] == "REMOVE" else kept + given
        return {"Id": request[f"{LIST}Id"], "Status": "COMPLETE"}

    def create_rule(self, request: Json) -> Json:
        self.get(GROUP, request)
        self.get(LIST, request)
        siblings = [rule for rule in self.rules if rule[f"{GROUP}Id"] == request[f"{GROUP}Id"]]
        if any(rule["Priority"] == request["Priority"] for rule in siblings):
            raise AwsError("ValidationException", "the priority is taken")
        if request["Action"] == "BLOCK" and "BlockResponse" not in request:
            raise AwsError("ValidationException", "a BLOCK rule needs a response")
        self.rules.append(request)
        return {"FirewallRule": request}

    def list_rules(self, request: Json) -> Json:
        key = self.get(GROUP, request)[GROUP]["Id"]
        return page("FirewallRules", [rule for rule in self.rules if rule[f"{GROUP}Id"] == key], request)

    def delete_rule(self, request: Json) -> Json:
        for rule in self.rules:
            if all(rule[key] == request[key] for key in (f"{GROUP}Id", f"{LIST}Id")):
                self.rules.remove(rule)
                return {"FirewallRule": rule}
        raise AwsError("ResourceNotFoundException")

    def configure(self, request: Json) -> Json:
        fresh = {"Id": f"rslvr-fc-{token_hex(8)}", "OwnerId": ACCOUNT, "FirewallFailOpen": "DISABLED"}
        config = self.configs.setdefault(request["ResourceId"], fresh)
        config.update(request)
        return {"FirewallConfig": config}

    def blocking_rule(self, vpc: str, name: str) -> Json | None:
        """The first rule whose list has the name, if it blocks. A `*` is any number of labels."""
        labels = f"{name.lower()}.".split(".")
        forms = {".".join(labels), *(".".join(["*", *labels[index:]]) for index in range(1, len(labels)))}
        associations = [record for record in self.records[ASSOCIATION].values() if record["VpcId"] == vpc]
        for association in sorted(associations, key=lambda record: record["Priority"]):
            for rule in sorted(self.rules, key=lambda rule: rule["Priority"]):
                is_listed = not forms.isdisjoint(self.domains.get(rule[f"{LIST}Id"], []))
                if rule[f"{GROUP}Id"] == association[f"{GROUP}Id"] and is_listed:
                    return rule if rule["Action"] == "BLOCK" else None
        return None

    def log_groups(self, vpc: str) -> list[str]:
        keys = [record[f"{LOG}Id"] for record in self.records[LOG_ASSOCIATION].values() if record["ResourceId"] == vpc]
        return [self.records[LOG][key]["DestinationArn"].split(":")[6] for key in keys]
