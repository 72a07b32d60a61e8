//! Rules and what they come to. Each line of a table is one rule.

use serde_json::json;

use super::*;

fn verdict(source: &str) -> Result<bool, Fault> {
    let object = json!({"n": 2, "text": "héllo", "list": [3, 1, 2], "map": {"a": "x", "b": "y"}});
    CelRule::parse(source).map_err(Fault::Unevaluated)?.check(Typed::bare(&object), None, false, &Budget::new())
}

fn expect_each(table: &str, expected: impl Fn(&Result<bool, Fault>) -> bool) {
    let rules = table.lines().map(str::trim).filter(|rule| !rule.is_empty());
    let wrong: Vec<_> = rules.map(|rule| (rule, verdict(rule))).filter(|(_, found)| !expected(found)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn all_hold(table: &str) {
    expect_each(table, |found| *found == Ok(true));
}

fn refusal(source: &str) -> String {
    match verdict(source) {
        Err(Fault::Unevaluated(why)) => why.0,
        other => panic!("{other:?}"),
    }
}

#[test]
fn operators_follow_the_language_definition() {
    all_hold(
        r"1 + 2 * 3 == 7 && -7 / 2 == -3 && -7 % 2 == -1 && 3u - 1u == 2u && 1.0 / 4.0 == 0.25
        1 < 1.5 && 2u > 1 && dyn(1) == 1.0 && 'a' < 'b' && false < true && b'a' + b'b' == b'ab'
        [1] + [2] == [1, 2] && [1, 2] != [2, 1] && {'a': 1, 'b': 2} == {'b': 2, 'a': 1}
        2 in self.list && 'a' in self.map && !('c' in self.map) && self.list[0] == 3 && self.map['b'] == 'y'
        has(self.map.a) && !has(self.map.c) && (self.n > 1 ? true : 1 / (self.n - 2) == 0)
        type(self.n) == int && type(self.text) == string && type(self.n) != double
        size(self.text) == 5 && bytes(self.text).size() == 6 && self.map.size() == 2
        int('-3') == -3 && int(2.9) == 2 && uint(2) == 2u && double('1e3') == 1000.0 && bool('True')
        string(1.5) == '1.5' && string(2.0) == '2' && string(0.00001) == '1e-05' && string(b'a') == 'a'
        string(1e21) == '1e+21'
        string(1234567.0) == '1.234567e+06'",
    );
}

#[test]
fn a_decisive_operand_absorbs_an_error_on_either_side() {
    all_hold(
        r"self.map.c == 'x' || true
        !(self.map.c == 'x' && false)
        [0, 1].exists(x, 1 / x == 1) && ![0, 1].all(x, 1 / x == 0)
        [0, 1].exists(i, x, 1 / x == 1) && ![0, 1].all(i, x, 1 / x == 0)",
    );
}

#[test]
fn errors_that_the_server_would_hit_are_runtime_errors() {
    expect_each(
        r"self.map.c == 'x'
        self.map.c == 'x' || false
        self.list[3] == 0
        1 / (self.n - 2) == 0
        9223372036854775807 + self.n > 0
        1u - uint(self.n) > 0u
        int(self.text) == 0
        self.map.?c.value() == 'x'
        self.list.filter(x, x > 9).min() == 0
        self.text.substring(3, 2) == ''
        self.text.charAt(6) == ''
        self.list.slice(2, 1) == []
        quantity(self.text).isInteger()
        duration(self.text) > duration('1s')
        url(self.text).getHost() == ''
        ip(self.text).family() == 4
        [0, 1].exists_one(x, 1 / x == 1)
        self.map.transformMapEntry(k, v, {'same': v}).size() == 1",
        |found| matches!(found, Err(Fault::Runtime(_))),
    );
}

#[test]
fn comprehensions_range_over_lists_and_maps() {
    all_hold(
        r"self.list.all(x, x > 0) && self.list.exists_one(x, x == 2) && self.map.exists(k, k == 'b')
        self.list.map(x, x * 2) == [6, 2, 4] && self.list.map(x, x > 1, -x) == [-3, -2]
        self.list.filter(x, self.list.filter(y, y > x).size() > 0) == [1, 2]
        self.list.all(i, x, self.list[i] == x) && self.map.existsOne(k, v, k == 'a' && v == 'x')
        self.list.transformList(i, x, i > 0, i + x) == [2, 4]
        self.map.transformMap(k, v, k + v) == {'a': 'ax', 'b': 'by'}
        self.map.transformMapEntry(k, v, {v: k}) == {'x': 'a', 'y': 'b'}
        self.list.sortBy(x, -x) == [3, 2, 1]
        cel.bind(twice, self.n * 2, twice + twice == 8)",
    );
}

#[test]
fn optionals_carry_absence_along() {
    all_hold(
        r"self.?map.c.orValue('z') == 'z' && self.?map.?a == optional.of('x') && self.map[?'c'] == optional.none()
        self.list[?9].or(self.list[?0]).value() == 3 && self.?n.orValue(1 / (self.n - 2)) == 2
        self.?n.optMap(x, x + 1).value() == 3 && !self.?map.optFlatMap(m, m.?c).hasValue()
        has(self.?map.a) && !has(self.?map.c)
        [?self.map.?c, ?self.map.?a] == ['x'] && {?'k': self.map.?c}.size() == 0
        !optional.ofNonZeroValue('').hasValue() && optional.ofNonZeroValue(self.n).hasValue()
        self.list.first().value() == 3 && self.list.last().value() == 2",
    );
}

#[test]
fn strings_count_code_points() {
    all_hold(
        r#"self.text.charAt(1) == 'é' && self.text.substring(2) == 'llo' && self.text.substring(1, 2) == 'é'
        self.text.indexOf('l') == 2 && self.text.lastIndexOf('l') == 3 && self.text.indexOf('z') == -1
        self.text.indexOf('l', 3) == 3 && self.text.lastIndexOf('l', 2) == 2 && self.text.charAt(5) == ''
        self.text.indexOf('l', 9) == -1 && self.text.lastIndexOf('l', 5) == -1
        self.text.upperAscii() == 'HéLLO' && ' a '.trim() == 'a' && 'aaa'.replace('a', 'b', 2) == 'bba'
        'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'abc'.split('') == ['a', 'b', 'c'] && 'a'.split(',', 0) == []
        'abc'.split('', 2) == ['a', 'bc'] && ''.split(',') == [''] && ['a', 'b'].join('-') == 'a-b'
        '%s is %d%%'.format(['a', 1]) == 'a is 1%' && strings.quote('a"\n') == '"a\\"\\n"'
        'db:14.1'.matches('[0-9]+$') && 'a1b22'.find('[0-9]{2}') == '22' && 'a'.find('b') == ''
        'a1b22'.findAll('\\d+') == ['1', '22'] && 'a1b22'.findAll('\\d', 2) == ['1', '2']"#,
    );
}

#[test]
fn lists_and_sets_have_their_libraries() {
    all_hold(
        r"self.list.sum() == 6 && self.list.min() == 1 && self.list.max() == 3 && !self.list.isSorted()
        self.list.sort() == [1, 2, 3] && self.list.reverse() == [2, 1, 3] && self.list.slice(1, 2) == [1]
        [1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && [1, 2, 1].distinct() == [1, 2]
        [[1], [2, 3]].flatten() == [1, 2, 3] && lists.range(3) == [0, 1, 2]
        [0.5].filter(x, x > 1.0).sum() < 1.0
        sets.contains(self.list, [1, 1]) && !sets.contains([1], self.list) && sets.intersects(self.list, [9, 3])
        sets.equivalent(self.list, [1, 2, 3, 3]) && !sets.equivalent(self.list, [1])",
    );
}

#[test]
fn times_compare_by_value() {
    all_hold(
        r"duration('1h30m') == duration('5400s') && duration('1.5h').getMinutes() == 90
        duration('-1ms') < duration('0')
        timestamp('2024-03-01T01:00:00+01:00') == timestamp('2024-02-29T23:00:00Z') + duration('1h')
        timestamp('2024-01-02T00:00:00Z') - timestamp('2024-01-01T00:00:00Z') == duration('24h')
        timestamp('2024-03-01T00:30:00Z').getMonth() == 2 && timestamp('2024-03-01T00:30:00Z').getDate('-01:00') == 29
        string(duration('90s')) == '90s' && int(timestamp('1970-01-01T00:01:00Z')) == 60
        timestamp('2024-03-01T00:30:00Z').getDayOfWeek() == 5",
    );
}

#[test]
fn quantities_and_versions_compare_by_value() {
    all_hold(
        r"quantity('1Gi') == quantity('1024Mi') && quantity('1G').isLessThan(quantity('1Gi')) && !isQuantity('1GB')
        quantity('1k').add(1).sub(quantity('2')).asInteger() == 999 && !quantity('1m').isInteger()
        quantity('500m').asApproximateFloat() == 0.5 && quantity('2').compareTo(quantity('1')) == 1
        sign(quantity('-1')) == -1 && ['1.5k', '50Ti', '1E', '0'].all(q, quantity(q).isInteger())
        !['1.0', '1000m', '1.5Gi', '100Ti'].exists(q, quantity(q).isInteger())
        semver('1.9.0-rc.1').isLessThan(semver('1.9.0')) && semver('1.10.0').isGreaterThan(semver('1.9.0'))
        semver('1.0.0+a') == semver('1.0.0+b') && semver('v1.02', true).minor() == 2 && !isSemver('v1.0.0')",
    );
}

#[test]
fn addresses_and_names_are_read_as_go_reads_them() {
    all_hold(
        r"url('HTTPS://u@A.test:443/a b?k=1&k=2').getHost() == 'A.test:443' && url('/a b').getEscapedPath() == '/a%20b'
        url('https://[::1]:80/').getHostname() == '::1' && url('https://[::1]/').getPort() == ''
        url('HTTPS://a.test/?k=1&k=2').getQuery() == {'k': ['1', '2']} && url('HTTPS://a.test').getScheme() == 'https'
        isURL('http://a.test/#f') && !isURL('http://a.test#f')
        isURL('/a') && isURL('mailto:a') && !isURL('a.test') && !isURL('http://a b/') && !isURL('http://a:b/')
        ip('2001:db8::1').family() == 6 && !isIP('01.2.3.4') && !isIP('::ffff:1.2.3.4') && ip('::1').isLoopback()
        !ip.isCanonical('2001:DB8::1') && ip('192.0.2.1').isGlobalUnicast() && ip('fe80::1').isLinkLocalUnicast()
        cidr('192.0.2.0/24').containsCIDR('192.0.2.128/25') && !cidr('192.0.2.0/25').containsCIDR('192.0.2.0/24')
        cidr('0.0.0.0/0').containsIP('192.0.2.1') && !cidr('0.0.0.0/0').containsIP(ip('::1')) && !isCIDR('1.2.3.4/33')
        string(cidr('192.0.2.9/24').masked()) == '192.0.2.0/24' && cidr('192.0.2.9/24').ip() == ip('192.0.2.9')
        !format.dns1123Label().validate('a-1').hasValue() && format.dns1123Label().validate('a.b').hasValue()
        !format.dns1035LabelPrefix().validate('a-').hasValue() && format.dns1035Label().validate('1a').hasValue()
        !format.named('qualifiedName').value().validate('a.b/C_d').hasValue() && !format.named('none').hasValue()",
    );
}

#[test]
fn what_holdfast_lacks_is_never_a_verdict() {
    assert_eq!(refusal("self.text.shout()"), "holdfast lacks the function shout(string)");
    expect_each(
        r"self.text.shout() || self.map.c == 'x'
        self.map.c == 'x' && self.text.shout()
        self.list.exists(x, x.shout())
        'é'.matches('\\p{L}')
        timestamp('2024-03-01T00:00:00Z').getHours('Europe/Paris') == 1
        quantity('1e40').isGreaterThan(quantity('1e39'))
        stranger == 1
        T{a: 1} == 1
        self.n ==
        'open",
        |found| matches!(found, Err(Fault::Unevaluated(_))),
    );
}

#[test]
fn conditions_read_plain_json() {
    let (old, new) = (json!({"spec": {"suspend": true, "x": "2Gi"}, "status": {}}), json!({"spec": {"x": "1Gi"}}));
    let holds = |source: &str| holds(source, &[("self", &new), ("oldSelf", &old)]);
    assert_eq!(holds("oldSelf.?spec.?suspend.orValue(false) && !has(oldSelf.status.startTime)"), Ok(true));
    assert_eq!(holds("quantity(oldSelf.spec.x).isLessThan(quantity(self.spec.x))"), Ok(false));
    assert_eq!(holds("self.spec[self.spec.x] == 1"), Err(Unevaluated("no such key".into())));
}

#[test]
fn a_hostile_rule_meets_a_limit() {
    let doubled = |seed: &str, step: &str| format!("[{seed}]{}.size() > 0", format!(".map(x, {step})").repeat(40));
    let nested = format!("[1]{}", format!(".map(x, {}x{})", "[".repeat(25), "]".repeat(25)).repeat(15));
    for (rule, limit) in [
        ("true || ".repeat(3000) + "true", "16384 bytes"),
        ("(".repeat(5000), "32 deep"),
        ("1+".repeat(5000) + "1", "100 operations"),
        ("a?b:".repeat(4000) + "c", "100 operations"),
        ("a".to_owned() + &".b".repeat(5000), "100 operations"),
        ("!-".repeat(5000) + "1", "100 operations"),
        (format!("{nested} == {nested}"), "160 deep"),
        (doubled("'aaaaaaaa'", "x + x"), "2000000 steps"),
        (doubled("[1]", "x + x"), "2000000 steps"),
        (doubled("'aa'", "x.replace('', x)"), "2000000 steps"),
        ("lists.range(9223372036854775807).size() > 0".into(), "2000000 steps"),
        ("lists.range(9999).all(x, lists.range(9999).all(y, true))".into(), "2000000 steps"),
        ("'a'.matches('((a{999}){999}){999}')".into(), "too large"),
    ] {
        assert!(refusal(&rule).contains(limit), "{}: {}", &rule[..20], refusal(&rule));
    }
}

#[test]
fn the_deepest_rules_that_are_allowed_fit_a_small_stack() {
    let rules = [
        format!("{}true{}", "[1].all(i, x, ".repeat(31), ")".repeat(31)),
        format!("{}true{}", "[1].all(x, false || true && ".repeat(31), ")".repeat(31)),
        format!("{}true{}", "dyn(false || true && 1 == 1 && ".repeat(32), ")".repeat(32)),
        format!("'a'{} == 'a'", ".trim()".repeat(49)),
        format!("0{} == 99", "+1".repeat(99)),
        format!("{}true", "false ? false : ".repeat(100)),
        format!("{}true", "true && ".repeat(2000)),
    ];
    let run = move || rules.iter().for_each(|rule| assert_eq!(verdict(rule), Ok(true), "{rule}"));
    std::thread::Builder::new().stack_size(1 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
fn a_withheld_value_is_not_taken_to_differ() {
    for rule in ["self.text != 'holdfast-withheld'", "!('holdfast-withheld' in ['a'])"] {
        assert!(refusal(rule).contains("withholds"), "{rule}");
    }
}
