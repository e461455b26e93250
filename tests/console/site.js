// The small site that the tests and the screenshots both use.

import { Fleet } from "./fleet.js";

export const SECRET = "hush-do-not-show";

/** A device fails while its folder has a file named `broken`. */
export const app = (greeting) => `
welcome:
  file.managed:
    - name: {{ grains.folder }}/motd
    - contents: |
        ${greeting}
        Call the help desk if the screen is dark.
restart:
  cmd.run:
    - name: echo restarted
    - onchanges: [{file: welcome}]
migrate:
  cmd.run:
    - name: echo 'the database is locked' >&2; exit 1
    - onlyif: test -e {{ grains.folder }}/broken
`;

const FILES = {
  "srv/top.sls": "base: {'*': [app]}",
  "srv/app.sls": app("Welcome."),
  "pillar/top.sls": "base: {'*': [site]}",
  "pillar/site.sls": `
wifi: {ssid: lobby, psk: ${SECRET}}
schedule:
  converge: {function: state.apply, cron: '10 2 29 2 *', splay: 600}
`,
  "reactor/door.sls": `
check the door:
  local.cmd.run:
    - tgt: kiosk-1
    - arg: [test -e @ROOT@/mended]
`,
};

export function startSite(config = {}) {
  return Fleet.start(FILES, {
    shell_record: true,
    reactor: [{ "shop/door/*": ["@ROOT@/reactor/door.sls"] }],
    schedule: { roll_call: { function: "manage.status", hours: 6 } },
    token_expire_user_override: true,
    external_auth: {
      sharedsecret: { support: [{ "N@site:lobby": ["role:operator"] }], viewer: ["role:viewer"], pinger: ["test.ping"] },
    },
    ...config,
  });
}
