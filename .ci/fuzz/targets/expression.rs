#![no_main]

use koopflow::expr::Expression;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(expression) = Expression::parse(text) {
        let variables: Vec<(&str, f64)> = expression.names().map(|name| (name, 0.5)).collect();
        assert!(expression.evaluate(&variables).is_ok());
        // Stored models hold the canonical text, so it must mean the same.
        assert_eq!(
            Expression::parse(expression.text()).as_ref(),
            Ok(&expression)
        );
    }
});
