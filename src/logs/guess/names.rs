//! What a column's name suggests.

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Sense {
    Time,
    Date,
    Episode,
    /// A row number, an identifier or a part of a date.
    Counter,
    /// A meter that adds up.
    Total,
    Flag,
    /// The column of a long file that names the signals.
    SignalName,
    Value,
    Reference,
    Disturbance,
    /// Says outright that it is a command.
    Command,
    /// Says outright that it is a measurement.
    Measurement,
    /// A quantity that is usually measured.
    Quantity,
    /// A device or a quantity that is usually commanded.
    Actuator,
}

impl Sense {
    fn words(self) -> &'static str {
        match self {
            Sense::Time => {
                "t time timestamp datetime date stamp ts tout seconds secs sec elapsed millis \
                 micros epoch clock uptime zeit zeitstempel temps tiempo tempo tijd"
            }
            Sense::Date => "date day datum fecha",
            Sense::Episode => {
                "episode ep run trial batch trajectory traj experiment exp segment rollout"
            }
            Sense::Counter => {
                "index idx id sample unnamed count counter cnt iteration seq sequence record row \
                 frame tick ticks year month day hour minute"
            }
            Sense::Total => "total totalizer cumulative energy kwh odometer runtime hours",
            Sense::Flag => "quality qual status flag flags valid alarm fault crc checksum mode",
            Sense::SignalName => {
                "tag tagname name signal series field entity variable channel sensor metric topic \
                 key parameter point"
            }
            Sense::Value => "value val state reading data wert",
            Sense::Reference => "r ref reference sp setpoint target desired sollwert",
            Sense::Disturbance => "ambient amb outdoor outside disturbance dv solar irradiance",
            Sense::Command => {
                "u input cmd command control ctrl action op mv co pwm duty excitation stellgröße"
            }
            Sense::Measurement => "x y pv cv measured meas state response obs istwert",
            Sense::Quantity => {
                "t temp temperature temperatur level pressure speed velocity vel position pos \
                 angle rpm height concentration gyro displacement humidity"
            }
            Sense::Actuator => {
                "q in heater heating heat heizung cooling coolant valve ventil pump fan motor \
                 throttle power voltage torque force thrust steering feed inflow drive"
            }
        }
    }

    /// A single letter tells only at the start, or after a struct's or a tag's dot.
    pub fn is_in(self, name: &str) -> bool {
        let is_known = |word: &String| self.words().split_whitespace().any(|known| known == word);
        let name = without_unit(name);
        let last_part = name.rsplit(['.', '/', ':']).next().unwrap_or(name);
        let firsts = [name, last_part].map(|part| words(part).into_iter().next());
        let long = words(name)
            .into_iter()
            .filter(|word| word.len() > 1 && word != "in");
        long.chain(firsts.into_iter().flatten())
            .any(|word| is_known(&word))
    }

    /// Whether the name says this and hardly more, as `run_id` does and `run_speed` does not.
    pub fn is_all_of(self, name: &str) -> bool {
        let is_filler = |word: &String| {
            ["id", "no", "nr", "num", "number", "name", "label", "index"].contains(&&word[..])
        };
        let name = without_unit(name);
        let last_part = name.rsplit(['.', '/']).next().unwrap_or(name);
        self.is_in(last_part)
            && words(last_part)
                .iter()
                .filter(|word| !is_filler(word))
                .count()
                <= 1
    }
}

fn without_unit(name: &str) -> &str {
    name.split(['(', '['])
        .find(|part| !part.is_empty())
        .unwrap_or(name)
}

/// The words of a name, in lower case: `uEst` has `u` and `est`.
fn words(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let same_word = |a: &char, b: &char| {
        a.is_alphabetic() == b.is_alphabetic() && !(a.is_lowercase() && b.is_uppercase())
    };
    let words = letters
        .chunk_by(same_word)
        .filter(|run| run[0].is_alphabetic());
    words
        .map(|run| run.iter().collect::<String>().to_lowercase())
        .collect()
}
