//! Parses the declarations of a contract file.

use super::{Crossing, Item, Object, Occasion, token::Tokens};
use crate::{Error, Position};

const FLAGS: &[&str] = &[
    "embedded", "stack", "shared", "page", "anchor", "brief", "joint", "reached", "own", "passing",
    "slab", "folio", "contents", "current", "exported", "resource", "public", "tail",
];
const HOOKS: &[&str] = &["valid", "idle", "claim", "stop", "drain", "called", "undo"];

pub fn parse<'a>(file: &'a str, text: &'a str) -> Result<Vec<(Position<'a>, Item<'a>)>, Error> {
    let mut tokens = Tokens::new(file, text);
    let mut items = Vec::new();
    while !tokens.peek().is_empty() {
        items.push((tokens.at, tokens.item()?));
    }
    Ok(items)
}

impl<'a> Tokens<'a> {
    fn item(&mut self) -> Result<Item<'a>, Error> {
        let at = self.at;
        let item = match self.take() {
            "object" => return self.object().map(Item::Object),
            "call" => return self.crossing().map(Item::Call),
            "entry" => return self.crossing().map(Item::Entry),
            "export" => return self.crossing().map(Item::Export),
            "reads" => return self.reads(),
            "load" => return Ok(Item::Survey(None, self.block()?)),
            "section" => {
                let name = self.text()?;
                self.expect("of")?;
                return Ok(Item::Survey(Some((name, self.name()?)), self.block()?));
            }
            "fn" => {
                let (name, parameters) = (self.name()?, self.tuple(Self::name)?);
                return Ok(Item::Macro(name, parameters, self.block()?));
            }
            "forbid" => Item::Forbid(self.list(Self::path)?, self.text()?),
            keyword @ ("fallible" | "pooled") => {
                let names = self.list(Self::name)?;
                self.expect("=")?;
                Item::Fallible(names, keyword == "pooled", self.expression()?)
            }
            "variable" => Item::Variable(self.name()?, self.eat("*"), self.list(Self::name)?),
            "unruled" => Item::Unruled(self.list(Self::text)?, self.text()?),
            "table" => Item::Table(self.list(Self::name)?),
            "accept" => {
                let role = self.path()?;
                self.expect("=")?;
                Item::Accept(role, self.list(Self::name)?)
            }
            "const" => {
                let name = self.name()?;
                self.expect("=")?;
                Item::Constant(name, self.expression()?)
            }
            other => return Err(at.error(format!("{other:?} does not begin a declaration"))),
        };
        self.expect(";")?;
        Ok(item)
    }

    fn reads(&mut self) -> Result<Item<'a>, Error> {
        let at = self.at;
        let occasion = match self.take() {
            "call" => Occasion::Call,
            "entry" => Occasion::Entry,
            "type" => Occasion::Type,
            "held" => Occasion::Held,
            "load" => Occasion::Load,
            _ => return Err(at.error("expected call, entry, type, held or load")),
        };
        let crossing = match occasion {
            Occasion::Load => self.terms()?,
            _ => self.crossing()?,
        };
        match crossing.after.is_empty() && crossing.failure.is_empty() {
            true => Ok(Item::Reads(occasion, crossing)),
            false => Err(at.error("`reads` has no `after` or `failure`")),
        }
    }

    fn object(&mut self) -> Result<Object<'a>, Error> {
        let name = self.name()?;
        let mut object = Object {
            name,
            of: if self.eat("=") { self.name()? } else { name },
            flags: Vec::new(),
            lent: Vec::new(),
            companions: Vec::new(),
            parts: Vec::new(),
            guarded: Vec::new(),
            hooks: Vec::new(),
        };
        while FLAGS.contains(&self.peek()) {
            object.flags.push(self.take());
        }
        if self.eat(";") {
            return Ok(object);
        }
        self.expect("{")?;
        while !self.eat("}") {
            if HOOKS.contains(&self.peek()) {
                object.hooks.push((self.take(), self.block()?));
            } else if self.eat("with") {
                object.companions.extend(self.list(Self::name)?);
                self.expect(";")?;
            } else if self.eat("guard") {
                let fields = self.fields()?;
                if let (&[field], "{") = (&fields[..], self.peek()) {
                    object.guarded.push((field, Some(self.block()?)));
                    continue;
                }
                (object.guarded).extend(fields.into_iter().map(|field| (field, None)));
                self.expect(";")?;
            } else if ["lend", "part"].contains(&self.peek()) {
                let list = match self.take() {
                    "lend" => &mut object.lent,
                    _ => &mut object.parts,
                };
                list.extend(self.fields()?);
                self.expect(";")?;
            } else {
                return Err(self.expected("lend, guard, part, with or the name of a hook"));
            }
        }
        Ok(object)
    }

    fn fields(&mut self) -> Result<Vec<(&'a str, bool)>, Error> {
        self.list(|tokens| Ok((tokens.path()?, tokens.eat("?"))))
    }

    fn crossing(&mut self) -> Result<Crossing<'a>, Error> {
        let names = self.list(Self::path)?;
        if !self.eat("if") {
            return Ok(Crossing {
                names,
                ..self.terms()?
            });
        }
        self.expect("has")?;
        self.expect("(")?;
        let needs = Some(self.path()?);
        self.expect(")")?;
        let terms = self.terms()?;
        let otherwise = self.eat("else").then(|| self.terms().map(Box::new));
        Ok(Crossing {
            names,
            needs,
            otherwise: otherwise.transpose()?,
            ..terms
        })
    }

    /// All of a crossing that follows its names.
    fn terms(&mut self) -> Result<Crossing<'a>, Error> {
        let mut crossing = Crossing::default();
        if self.peek() == "(" {
            crossing.parameters = self.tuple(Self::name)?;
        }
        if self.eat("=") {
            crossing.instead = Some(self.name()?);
        }
        crossing.noreturn = self.eat("noreturn");
        crossing.preserving = self.eat("preserving");
        if self.eat("unavailable") {
            crossing.unavailable = Some(self.text()?);
        }
        if self.eat(";") {
            return Ok(crossing);
        }
        self.expect("{")?;
        while !["after", "failure", "}"].contains(&self.peek()) {
            crossing.before.push((self.at, self.statement()?));
        }
        if self.eat("after") {
            crossing.after = self.block()?;
        }
        if self.eat("failure") {
            crossing.failure = self.block()?;
        }
        self.expect("}")?;
        Ok(crossing)
    }
}
