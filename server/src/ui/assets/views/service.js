// One service's instances and their checks.

import { h } from "../dom.js";
import { own } from "../follow.js";
import { healthBar } from "../parts/health.js";
import { instances } from "../parts/instances.js";
import { when } from "../parts/notices.js";
import { kinds, serviceHead } from "../parts/service.js";
import { link, listQuery, param } from "../place.js";

const onNode = (it) => h("span", {}, "on ", h("a", { href: link("node", { name: it.Node }) }, it.Node));

export default {
  section: "services",
  title: () => param("name"),
  sources: () => ({ service: own("service", listQuery()) }),
  draw({ service }, session) {
    const known = service?.value;
    return [
      serviceHead(known && [kinds(known), healthBar(known.Instances.Counts)]),
      when(service, (it) => instances(it.Instances, session, onNode)),
    ];
  },
};
