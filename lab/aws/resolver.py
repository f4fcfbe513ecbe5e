"""Route 53 Resolver's DNS Firewall and query logs, as records. Nothing is filtered or logged."""

from functools import partial
from secrets import token_hex

from protocol import ACCOUNT, REGION, AwsError, Json, Operations, page

LIST, GROUP, ASSOCIATION = "FirewallDomainList", "FirewallRuleGroup", "FirewallRuleGroupAssociation"
LOG, LOG_ASSOCIATION = "ResolverQueryLogConfig", "ResolverQueryLogConfigAssociation"
READY = {LIST: "COMPLETE", GROUP: "COMPLETE", ASSOCIATION: "COMPLETE", LOG: "CREATED", LOG_ASSOCIATION: "ACTIVE"}


class Resolver:
    def __init__(self) -> None:
        self.records: dict[str, dict[str, Json]] = {kind: {} for kind in READY}
        self.domains: dict[str, list[str]] = {}
        self.rules: list[Json] = []
        self.configs: dict[str, Json] = {}
        self.tags: dict[str, list[Json]] = {}

    def operations(self) -> Operations:
        return {
            **{f"Create{kind}": partial(self.create, kind) for kind in (LIST, GROUP, LOG)},
            **{f"Delete{kind}": partial(self.delete, kind) for kind in (LIST, GROUP, LOG)},
            **{f"Get{kind}": partial(self.get, kind) for kind in READY},
            **{f"List{kind}s": partial(self.list_all, kind) for kind in READY},
            "AssociateFirewallRuleGroup": partial(self.create, ASSOCIATION),
            "DisassociateFirewallRuleGroup": partial(self.delete, ASSOCIATION),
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

    def stop_logging(self, request: Json) -> Json:
        for key, record in self.records[LOG_ASSOCIATION].items():
            if request.items() <= record.items():
                return self.delete(LOG_ASSOCIATION, {f"{LOG_ASSOCIATION}Id": key})
        raise AwsError("ResourceNotFoundException")

    def domains_of(self, request: Json) -> list[str]:
        return self.domains.setdefault(self.get(LIST, request)[LIST]["Id"], [])

    def update_domains(self, request: Json) -> Json:
        domains, given = self.domains_of(request), [f"{name.rstrip('.')}." for name in request["Domains"]]
        kept = [] if request["Operation"] == "REPLACE" else [name for name in domains if name not in given]
        domains[:] = kept if request["Operation"] == "REMOVE" else kept + given
        return {"Id": request[f"{LIST}Id"], "Status": "COMPLETE"}

    def create_rule(self, request: Json) -> Json:
        self.get(GROUP, request)
        self.get(LIST, request)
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
