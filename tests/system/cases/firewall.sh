# shellcheck shell=bash
# iptables and nftables, in the container's own network namespace.

rules() {
    iptables --list-rules "$@"
}

ssh=(name=ssh chain=INPUT jump=ACCEPT proto=tcp dport=22 match=state connstate=NEW comment='let us in')
converges iptables.append "${ssh[@]}" save=True
holds grep -q -- '--dport 22' /etc/iptables/rules.v4
# As Salt would have added it.
iptables --append INPUT -p tcp -m multiport ! --dports 80,443 ! -s 10.0.0.0/8 --jump LOG --log-prefix 'web: '
web=(name=web chain=INPUT target=LOG log-prefix="'web: '" protocol=tcp dports="['!80', 443]" source='not 10.0.0.0/8')
settled iptables.append "${web[@]}"
settled iptables.append "${web[@]}" position=last
reported "ignores the argument 'position'"
converges iptables.append "${ssh[@]}" save=True
converges iptables.chain_present name=extra
converges iptables.insert name=first chain=INPUT position=1 if=lo jump=extra
converges iptables.insert name=late chain=INPUT position=-1 i=eth0 jump=DROP
converges iptables.delete "${web[@]}"
prints '-P INPUT ACCEPT
-A INPUT -i lo -j extra
-A INPUT -p tcp -m state --state NEW -m tcp --dport 22 -m comment --comment "let us in" -j ACCEPT
-A INPUT -i eth0 -j DROP' rules INPUT
converges iptables.append name=several rules='[{chain: extra, source: 10.1.0.1, jump: RETURN}, {chain: extra, jump: ACCEPT}]'
refuses 'a rule jumps to it' iptables.chain_absent name=extra
prints 2 sh -c 'iptables --list-rules extra | grep -c ^-A'
refuses 'unknown option' iptables.delete name=typo chain=INPUT proto=tcp dprt=22 jump=ACCEPT
converges iptables.append name=nat table=nat chain=PREROUTING proto=tcp dport=80 jump=DNAT to-destination=10.0.0.2:8080
converges iptables.append name=six family=ipv6 chain=INPUT source="'fd00::1'" jump=DROP
converges iptables.set_policy name=closed chain=FORWARD policy=DROP
returns DROP iptables.get_policy chain=FORWARD
converges iptables.flush name=all
converges iptables.chain_absent name=extra
nft flush ruleset

place=(family=inet table=wall chain=input)
converges nftables.table_present name=wall family=inet
converges nftables.chain_present name=input table=wall family=inet table_type=filter hook=input priority=-5
converges nftables.append name=web "${place[@]}" proto=tcp dports=443,80 connstate=NEW counter=True jump=ACCEPT save=True
converges nftables.insert name=lan "${place[@]}" source=10.0.0.7/8 proto=udp jump=drop
nft add rule inet wall input meta iifname lo ct state '{ related, established }' accept
settled nftables.append name=old "${place[@]}" if=lo connstate=related,established jump=accept
converges nftables.append name=no "${place[@]}" proto=tcp dport=1000:2000 reject-with='tcp reset'
converges nftables.delete name=lan "${place[@]}" source=10.0.0.7/8 proto=udp jump=drop
prints 3 sh -c 'nft list chain inet wall input | grep -c -e "accept comment" -e accept$ -e reject'
refuses "must not hold" nftables.append name=two "${place[@]}" jump='accept; flush ruleset'
converges nftables.set_policy name=closed "${place[@]}" policy=DROP
converges nftables.flush name=empty "${place[@]}"
converges nftables.chain_absent name=input table=wall family=inet
converges nftables.table_absent name=wall family=inet
holds nft --file /etc/nftables
holds sh -c 'nft list chain inet wall input | grep -q "dport { 80, 443 }"'
nft flush ruleset
