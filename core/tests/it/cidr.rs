//! The public `cidr` module.

use kuberefit::cidr::{IpNet, move_address, next_free, overlaps, parse, rewrite};
use proptest::prelude::*;

fn net(text: &str) -> IpNet {
    parse(text).unwrap()
}

#[test]
fn loose_forms_are_refused_by_name() {
    for (typed, code) in [
        ("10.2.0.5/16", "cidr-host-bits"),
        ("fd01::1/64", "cidr-host-bits"),
        ("010.2.0.0/16", "cidr-leading-zero"),
        ("10.2.0.00/16", "cidr-leading-zero"),
        ("10.2.0.0/016", "cidr-leading-zero"),
        ("10.2.0.0/33", "cidr-bad-length"),
        ("10.2.0.0/+16", "cidr-bad-length"),
        ("10.2.0.0/255.255.0.0", "cidr-bad-length"),
        ("10.2.0.0", "cidr-bad-length"),
        ("fd01::/129", "cidr-bad-length"),
        ("10.2/16", "cidr-malformed"),
        ("10.256.0.0/16", "cidr-malformed"),
        ("", "cidr-malformed"),
    ] {
        let error = parse(typed).unwrap_err();
        assert_eq!(error.code(), code, "{typed}");
        assert!(error.to_string().contains(typed));
    }
    assert_eq!(net(" FD01:0000::/64\t").to_string(), "fd01::/64");
}

#[test]
fn a_range_is_rewritten_wherever_it_stands_alone() {
    // `@` stands for the range.
    for text in [
        "@",
        "--cidr=@,x",
        "\"@\"",
        "cidr:@.",
        "[@]",
        "é@é",
        "x\\n@",
        "@,@",
        "-@-",
        "range_@",
        "net.@",
    ] {
        for (old, new) in [("10.1.0.0/16", "10.2.0.0/16"), ("fd01::/64", "fd02::/56")] {
            assert_eq!(
                rewrite(&text.replace('@', old), net(old), net(new)),
                text.replace('@', new)
            );
        }
    }
    assert_eq!(
        rewrite("FD01:0:0::0/64", net("fd01::/64"), net("fd02::/64")),
        "fd02::/64"
    );
}

#[test]
fn look_alikes_are_left() {
    let text = "110.1.0.0/16 10.1.0.0/160 10.1.0.0/1 10.1.0.0/24 10.1.0.0 1.10.1.0.0/16 v10.1.0.0/16 10.1.0.0/16a 010.1.0.0/16 10.1.0.0/16.1";
    assert_eq!(rewrite(text, net("10.1.0.0/16"), net("10.2.0.0/16")), text);
    let text = "2001:fd01::/64 afd01::/64 fd01::/640 fd01::1/64";
    assert_eq!(rewrite(text, net("fd01::/64"), net("fd02::/64")), text);
}

#[test]
fn the_search_for_room_wraps_round_and_moves_on_to_the_next_private_block() {
    let free = |like: &str, taken: &[&str]| {
        next_free(
            net(like),
            &taken.iter().map(|range| net(range)).collect::<Vec<_>>(),
        )
        .map(|range| range.to_string())
    };
    assert_eq!(free("10.2.0.0/16", &[]).unwrap(), "10.2.0.0/16");
    assert_eq!(
        free("10.255.0.0/16", &["10.255.0.0/24"]).unwrap(),
        "10.0.0.0/16"
    );
    assert_eq!(
        free("10.0.0.0/12", &["10.0.0.0/8"]).unwrap(),
        "172.16.0.0/12"
    );
    assert_eq!(free("8.8.0.0/16", &[]).unwrap(), "10.0.0.0/16");
    assert_eq!(
        free("fd01::/64", &["fd01::/48", "10.0.0.0/8"]).unwrap(),
        "fd01:0:1::/64"
    );
    assert_eq!(free("10.0.0.0/8", &["10.3.0.0/32"]), None);
    assert_eq!(free("10.0.0.0/24", &["0.0.0.0/0"]), None);
    assert_eq!(free("fd01::/64", &["::/0"]), None);
}

#[test]
fn an_address_moves_only_if_its_offset_fits() {
    let moved = |address: &str, from, to| {
        move_address(address.parse().unwrap(), net(from), net(to)).map_err(|error| error.code())
    };
    assert_eq!(
        moved("10.1.2.3", "10.1.0.0/16", "172.20.0.0/22"),
        Ok("172.20.2.3".parse().unwrap())
    );
    assert_eq!(
        moved("fd98::a", "fd98::/108", "fd99::/112"),
        Ok("fd99::a".parse().unwrap())
    );
    assert_eq!(
        moved("10.1.4.0", "10.1.0.0/16", "172.20.0.0/22"),
        Err("cidr-does-not-fit")
    );
    assert_eq!(
        moved("10.1.4.0", "10.1.0.0/16", "255.255.255.0/24"),
        Err("cidr-does-not-fit")
    );
    assert_eq!(
        moved("10.1.0.1", "10.1.0.0/16", "fd01::/64"),
        Err("cidr-does-not-fit")
    );
    assert_eq!(
        moved("10.9.0.1", "10.1.0.0/16", "10.2.0.0/16"),
        Err("cidr-outside")
    );
}

fn range(lengths: std::ops::Range<u8>) -> impl Strategy<Value = IpNet> {
    (any::<[u8; 2]>(), lengths)
        .prop_map(|([b, c], length)| IpNet::new([10, b, c, 0].into(), length).unwrap().trunc())
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn the_next_free_range_is_the_first_that_a_plain_search_finds(like in range(12..17), taken in prop::collection::vec(range(9..25), 0..12)) {
        let all: Vec<IpNet> = net("10.0.0.0/8").subnets(like.prefix_len())?.collect();
        let is_free = |range: &&IpNet| taken.iter().all(|other| range.broadcast() < other.network() || other.broadcast() < range.network());
        let first = all.iter().filter(|range| **range >= like).chain(&all).find(is_free);
        let found = next_free(like, &taken).unwrap();
        prop_assert_eq!(found, first.copied().unwrap_or(IpNet::new([172, 16, 0, 0].into(), like.prefix_len())?));
        prop_assert!(!taken.iter().any(|&range| overlaps(range, found)));
    }

    #[test]
    fn text_without_the_range_is_never_changed(text in "[0-9a-f:./ é\\\\n]{0,40}") {
        prop_assert_eq!(rewrite(&text, net("10.1.0.0/16"), net("10.2.0.0/16")), text);
    }
}
