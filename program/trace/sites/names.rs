//! Cuts a C++ function's name down to what a person would call it.

/// `name` with no return type, template arguments or parameters. Other languages' are left whole.
pub fn bare_name(name: &str) -> String {
    if !name.contains('(') || name.starts_with('<') {
        return name.to_owned();
    }
    let (mut depth, mut outside) = (0usize, String::new());
    for c in name.replace("(anonymous namespace)::", "").chars() {
        match c {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => outside.push(c),
            _ => {}
        }
    }
    let outside = outside.split(" [clone").next().unwrap_or_default();
    let mut words = outside.split(' ').filter(|word| !["", "const", "&", "&&"].contains(word));
    words.next_back().unwrap_or(name).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_name_is_left() {
        let cases = [
            ("main", "main"),
            ("step(std::set<int, std::less<int> > const&)", "step"),
            ("void ns::(anonymous namespace)::relax<200>(float*) [clone .cold]", "ns::relax"),
            ("std::enable_if<!(false), void>::type gemvx::kernel<int>(int)", "gemvx::kernel"),
            ("Solver::run() const", "Solver::run"),
            ("<app::Job as core::ops::Drop>::drop", "<app::Job as core::ops::Drop>::drop"),
        ];
        for (name, bare) in cases {
            assert_eq!(bare_name(name), bare);
        }
    }
}
