// Formats records, parses them again, and groups them in maps.
use std::collections::{BTreeMap, HashMap};

#[no_mangle]
#[inline(never)]
pub fn hot_spot(mut value: u32) -> u32 {
    for _ in 0..600 {
        value = value.wrapping_mul(31).wrapping_add(value >> 7);
    }
    value
}

fn main() {
    let mut totals: HashMap<String, u64> = HashMap::new();
    let mut order = BTreeMap::new();
    let mut sum = 1u32;
    for round in 0..600u64 {
        let mut lines: Vec<String> = (0..2000u64)
            .map(|i| format!("user{},{}", (i * 7919 + round) % 3001, i * 31 % 977))
            .collect();
        lines.sort();
        for (i, line) in lines.iter().enumerate() {
            let mut fields = line.split(',');
            let name = fields.next().unwrap();
            let amount: u64 = fields.next().unwrap().parse().unwrap();
            *totals.entry(name.to_string()).or_default() += amount;
            order.insert(amount, i);
            if i % 4 == 0 {
                sum = hot_spot(sum + 1);
            }
        }
    }
    println!("{} {} {}", sum, totals.len(), order.len());
}
